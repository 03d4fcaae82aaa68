"""The authors' sGDML model of H3O2⁻, and a 4096-bead instanton on a kernel fit.

    uv run python tests/benchmarks/kernel.py [--peer PYTHON] [--model FIT]

PYTHON is an interpreter that has the sgdml package. FIT is `pes fit gdml` on malonaldehyde.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from yardstick import DATA, measured, row, seconds

from pes_core import load, set_threads
from pes_data import read, units

MODEL = DATA / "h3o2/h3o2m_traindata-unknown-train3000-sym12.npz"
PEER = """
import os, sys, time
os.environ["OMP_NUM_THREADS"] = "1"
import numpy as np
from sgdml.predict import GDMLPredict
with np.load(sys.argv[1]) as file:
    model = GDMLPredict({k: file[k] for k in file if not k.endswith("_err")}, max_processes=1)
batch, times = np.load(sys.argv[2]), []
for chunk in (100, 300, 1000, 3000):
    model._set_chunk_size(chunk)
    start = time.perf_counter()
    model.predict(batch)
    times.append((time.perf_counter() - start) / len(batch))
print(min(times))
"""


def against_sgdml(peer):
    data = read(DATA / "h3o2/h3o2-valid.extxyz.gz")[:400]
    surface = load(MODEL).surface(data.molecule)
    set_threads(1)
    ours = seconds(lambda: surface.energy_and_forces(data.positions)) / len(data)
    print(f"energy and forces: {1e6 * ours:.0f} µs on one thread")
    if peer:
        with tempfile.TemporaryDirectory() as folder:
            batch = Path(folder, "batch.npy")
            np.save(batch, data.positions.reshape(len(data), -1) / units.BOHR)
            theirs = float(subprocess.check_output([peer, "-c", PEER, MODEL, batch]).split()[-1])
        row("times as fast as sgdml at its best chunk size", theirs / ours, "≥ 10")


def many_beads(model):
    geometry = Path(__file__).parents[2] / "docs/examples/malonaldehyde.xyz"
    command = (
        "pes",
        "instanton",
        model,
        geometry,
        "--leading-order",
        "--temperature",
        "25",
        "--beads",
    )
    (wall, _, peak), (longer, _, higher) = (measured(*command, n) for n in ("4096", "16384"))
    row("4096 beads, whole command, seconds", wall, "≤ 10")
    row("4096 beads, peak MB", peak, "≤ 500")
    row("16384 beads over 4096, time", longer / wall, "≤ 4")
    row("16384 beads over 4096, memory", higher / peak, "≤ 4")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer")
    parser.add_argument("--model")
    options = parser.parse_args()
    if options.model:
        many_beads(options.model)
    against_sgdml(options.peer)
