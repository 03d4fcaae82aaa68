"""Every network and a kernel on acetylacetone and ethanol: errors, training time and speed.

python tests/benchmarks/networks.py [MINUTES] [KIND...]
"""

import sys
import time

from yardstick import DATA, seconds

from pes_cli.networks import invariants_of
from pes_core import PermutationGroup, prediction_errors, set_threads
from pes_data import read
from pes_gdml import fit_gdml
from pes_gdml.symmetries import find_symmetries
from pes_nn import ARCHITECTURES, Recipe, fit_network

SETS = {
    "acetylacetone": ("train_300K.xyz", "test_MD_300K.xyz"),
    "ethanol-rmd17": ("train.xyz", "test_MD.xyz"),
}


def fitted(kind, data, minutes):
    if kind == "gdml":
        return fit_gdml(data, kernel="sgdml", length_scale=10, holdout=0, max_rows=4000).model
    inputs = (
        invariants_of(data, find_symmetries(data, PermutationGroup.of_like(data.molecule.numbers)))
        if kind == "pipnn"
        else None
    )
    return fit_network(
        data, kind, recipe=Recipe(max_minutes=minutes), invariants=inputs, holdout=0
    ).model


set_threads(1)
print("data, model, energy RMSE / meV, force RMSE and MAE / meV/Å, training / s, ms a geometry")
for kind in sys.argv[2:] or [*ARCHITECTURES, "gdml"]:
    for name, files in SETS.items():
        train, test = (read(DATA / name / file) for file in files)
        start = time.perf_counter()
        model = fitted(kind, train, float(sys.argv[1]) if sys.argv[1:] else 1.0)
        taken, errors, surface = (
            time.perf_counter() - start,
            prediction_errors(model, test),
            model.surface(test.molecule, test.positions[0]),
        )
        each = seconds(lambda s=surface, x=test.positions[:40]: s.energy_and_forces(x), 3) / 40
        print(
            name,
            kind,
            *(f"{1000 * e:.1f}" for e in (errors.energy_rmse, errors.force_rmse, errors.force_mae)),
            f"{taken:.0f}",
            f"{1000 * each:.3g}",
            flush=True,
        )
