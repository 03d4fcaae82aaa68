"""Each network's forces, error estimate and training step on 49 atoms, in float32, on one core and
on any GPU.

python tests/benchmarks/devices.py [KIND:PRESET...]
"""

import sys
import time

import numpy as np
import torch
from yardstick import seconds

from pes_core import set_threads
from pes_core.structures import ForceField
from pes_core.threads import set_device
from pes_data import Dataset
from pes_nn import Recipe, fit_network
from pes_peptide import structure_of

CASES = ["mace:small", "allegro:small", "schnet:small", "physnet:small"]
FRAMES = {"cpu": 16, "cuda": 256}  # in a call, and a quarter of them in a training step


def step_seconds(data, kind, preset, batch):
    ticks = []
    fit = fit_network(
        data,
        kind,
        preset=preset,
        recipe=Recipe(epochs=3, batch=batch),
        holdout=0,
        validation=data[:4],
        progress=lambda task, *_: ticks.append(time.perf_counter()) if task != "Testing" else None,
    )
    return fit.model, float(np.median(np.diff(ticks)))


set_threads(1)
structure = structure_of("ACE-MET-LYS-NME")
centre = structure.embedded(1)[0]
field = ForceField(structure, centre)
positions = centre + np.random.default_rng(0).normal(0, 0.03, (max(FRAMES.values()), *centre.shape))
energies, forces = map(np.array, zip(*map(field.energy_and_forces, positions)))
frames = Dataset.from_arrays(structure.molecule, positions, energies, forces)
print(f"{len(centre)} atoms. ms a geometry: forces alone and batched; training. Estimate / forces")
for case in sys.argv[1:] or CASES:
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        set_device(device)
        count = FRAMES[device]
        model, step = step_seconds(frames[:count], *case.split(":"), count // 4)
        surface = model.in_float32().surface(structure.molecule)
        figures = []
        shares = []
        for x in (positions[:1], positions[:count]):
            alone = seconds(lambda s=surface, x=x: s.energy_and_forces(x), 7)
            both = seconds(lambda s=surface, x=x: (s.doubt(x), s.energy_and_forces(x)), 7)
            figures.append(alone / len(x))
            shares.append(both / alone - 1)
        times = (f"{1000 * value:8.3f}" for value in (*figures, step / (count // 4)))
        print(f"{case:<18}{device:<5}", *times, *(f"{share:6.2f}" for share in shares), flush=True)
