"""A peptide network's relaxed barriers beside xTB's own, on unseen systems.

    python tests/benchmarks/relaxed_barriers.py TESTS MODEL [COUNT]

TESTS is a folder of pes-hat generate. Its systems of up to 35 atoms are taken in order, until the
model has given COUNT (10) barriers. xTB's own come from its saddle nearest to the model's, and from
its own minima on both sides of that, so both describe the same conformer.
"""

import sys
from pathlib import Path

import numpy as np
from yardstick import row

from pes_core import find_saddle, load, set_threads
from pes_data import PesError, read
from pes_hat.generate import SOLVATED_XTB
from pes_peptide import Transfer, starting_frames, true_barrier
from pes_peptide.barriers import barrier_from

LARGEST = 35  # atoms

set_threads(1)
model = load(sys.argv[2])
level = load(SOLVATED_XTB.replace("accuracy=0.1", "accuracy=0.001"))
count = int(sys.argv[3]) if sys.argv[3:] else 10
misses = []
for name, frame in starting_frames(read(Path(sys.argv[1], "test.h5"))).items():
    if len(frame.positions) > LARGEST or len(misses) == count:
        continue
    system = Transfer.of(frame)
    truth = level.surface(frame.molecule)
    try:
        found = true_barrier(model.surface(frame.molecule), system)
        print(name, frame.columns["molecules"], "model", np.round(found.heights, 3), end=" ")
        saddle = find_saddle(truth, found.saddle.positions, 2e-3)
        own = barrier_from(truth, saddle, system)
    except PesError as error:
        print(name, "failed:", error, flush=True)
        continue
    print("xTB", np.round(own.heights, 3), flush=True)
    misses.append(np.abs(np.subtract(found.heights, own.heights)).mean())
row(f"barrier MAE of {len(misses)} systems / eV", np.mean(misses), "≤ 0.1")
