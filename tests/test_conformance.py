"""Runs the conformance suite over every registered backend."""

from functools import cache

import numpy as np
import pytest

from pes_core import PermutationGroup, load
from pes_core.conformance import CHECKS, Case
from pes_core.loading import MODELS, NAMED, backends
from pes_data import Dataset, Molecule
from pes_pip import fit_pip

MOLECULE = Molecule.from_symbols("O H O H H", charge=-1)
POSITIONS = np.array(
    [[0, 0, -1.25], [0, 0.03, -0.15], [0, 0, 1.25], [-0.2, -0.9, -1.5], [0.9, 0.1, 1.5]]
)


@cache
def training_data():
    positions = POSITIONS + np.random.default_rng(0).normal(0, 0.06, (120, 5, 3))
    labels = load("xtb").surface(MOLECULE).energy_and_forces(positions)
    return Dataset.from_arrays(MOLECULE, positions, *labels)


def named(name, **options):
    return lambda: Case(load(name), MOLECULE, POSITIONS, name, **options)


def fitted(learner, **options):
    return lambda: Case(learner(training_data()), MOLECULE, POSITIONS, **options)


def pip(**options):
    return fitted(lambda data: fit_pip(data, weights="none", **options).model)


SLOW = {"large_batch": 8, "examples": 4}
CASES = {
    "harmonic": named("harmonic"),
    "morse": named("morse"),
    "xtb": named("xtb", roundoff=1e-6, **SLOW),
    "xtb solvent": named("xtb,epsilon=10", roundoff=1e-6, **SLOW),
    "python": named("python:ase.calculators.morse:MorsePotential", hessian_tolerance=0.05, **SLOW),
    "pip": pip(order=4),
    "pip yukawa": pip(order=3, variable="yukawa"),
    "pip inverse": pip(order=3, variable="inverse"),
    "pip reduced": pip(order=3, symmetry="0,2/3,4"),
    "pip subgroup": pip(order=3, symmetry=PermutationGroup(5, [[2, 1, 0, 4, 3]])),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]()


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_conformance(case, check):
    check(case)


def test_no_backend_is_left_out():
    assert {name.split()[0] for name in CASES} == backends(NAMED) | backends(MODELS)
