"""PhysNet, pre-trained on xTB, fine-tuned on frames of the MHT pool (true splitting: 19.2 cm⁻¹).

    pes fit physnet DATA/malonaldehyde/xtb-train.extxyz.gz -o pre.h5 --max-minutes 4 --holdout 0
    python tests/benchmarks/transfer.py pre.h5 FOLDER [COPIES] [POINTS...]

The points are those that a study with the kernel picks from the pool.
"""

import sys
from pathlib import Path

from yardstick import DATA

from pes_core import load, set_threads
from pes_core.progress import silent
from pes_data import PesError, read, read_geometry
from pes_data.units import HARTREE, KCAL_PER_MOL, WAVENUMBER
from pes_delta import Corrected
from pes_gdml import KernelLearner
from pes_instanton import SplittingObservable, follow_copies, low_level_miss
from pes_nn import fine_tuned_copies
from pes_sample import run_study

UNITS = {
    "splitting_cm1": WAVENUMBER,
    "action": 1,
    "phi_au": 1 / HARTREE,
    "barrier_kcal_mol": KCAL_PER_MOL,
}

set_threads(1)
network, count = load(sys.argv[1]), int(sys.argv[3]) if sys.argv[3:] else 10
start = read_geometry(Path(__file__).parents[2] / "docs/examples/malonaldehyde.xyz")
pool = read(DATA / "malonaldehyde/mht-pool.extxyz.gz")
learner = Corrected(KernelLearner(), load("xtb"))
observable = SplittingObservable(start, corrected=False)
study = run_study(observable, learner, high=pool, folder=sys.argv[2], target=0, remark=print)
print("kernel", study.result.found.splitting / WAVENUMBER, flush=True)
print("miss of the low level's own result", low_level_miss(network, study.result), flush=True)
for data in (study.data[: int(size)] for size in sys.argv[4:] or (100, 50, 25)):
    try:
        tuned = fine_tuned_copies(network, data, count, 0, silent)
        copies = follow_copies(tuned, study.result, print)
    except PesError as error:
        print(len(data), error)
        continue
    figures = (
        f"{key} {mean / unit:.4g} ± {spread / unit:.2g}"
        for (key, unit), mean, spread in zip(UNITS.items(), copies.means, copies.spreads)
    )
    print(len(data), *figures, f"failed {copies.failed}", flush=True)
