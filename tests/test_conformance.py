"""Runs the conformance suite over every registered backend."""

import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from pes_core import PermutationGroup, load
from pes_core.conformance import CHECKS, Case
from pes_core.loading import FORMATS, MODELS, NAMED, backends
from pes_data import Dataset, Molecule
from pes_delta import fit_committee, fit_delta
from pes_gdml import fit_gdml
from pes_pip import fit_pip

MOLECULE = Molecule.from_symbols("O H O H H", charge=-1)
POSITIONS = np.array(
    [[0, 0, -1.25], [0, 0.03, -0.15], [0, 0, 1.25], [-0.2, -0.9, -1.5], [0.9, 0.1, 1.5]]
)
CH5 = np.array(
    [[0, 0, 0], [0, 0, 1.3], [1, 0, -0.35], [-0.5, 0.9, -0.35], [-0.5, -0.9, -0.35], [0.2, 0, 2.3]]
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


def gdml(symmetry="full", **options):
    return lambda data: fit_gdml(data[:30], symmetry=symmetry, holdout=0, **options).model


def well(name):
    return lambda: Case(load(name), Molecule([1]), np.array([[0.7, 0.2, 0.1]]), name)


def reactive(name, symbols, positions):
    return lambda: Case(load(name), Molecule.from_symbols(symbols), positions, name)


def quadratic(data):
    return fit_pip(data, order=2, weights="none", holdout=0).model


def network(kind, baseline=None):
    def learner(data):
        from pes_cli.networks import invariants_of
        from pes_nn import Recipe, fit_network

        inputs = invariants_of(data, PermutationGroup.of_like(MOLECULE.numbers), 3)
        return fit_network(
            data[:40], kind, sizes={"features": 8}, recipe=Recipe(epochs=3), invariants=inputs
        ).model

    def corrected(data):
        return fit_delta(data, load(baseline), lambda part: fit_committee(part, learner, 2))

    return fitted(corrected if baseline else learner, large_batch=150, examples=5)


def program():
    """A stand-in that answers in the .engrad format."""
    name = f"program:{Path(__file__).with_name('springs.toml')}"
    return Case(load(name), Molecule([1, 1]), POSITIONS[:2], name, large_batch=2, examples=2)


def sgdml_file():
    """A model in the layout of the sgdml program, with arbitrary coefficients."""
    rng, (i, j) = np.random.default_rng(0), np.tril_indices(5, -1)
    positions = training_data().positions
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            f"{folder}/model.npz",
            z=MOLECULE.numbers,
            R_desc=1 / np.linalg.norm(positions[:, i] - positions[:, j], axis=-1).T,
            R_d_desc_alpha=rng.normal(size=(len(positions), 10)),
            perms=np.array(PermutationGroup.of_like(MOLECULE.numbers)),
            **{"c": 1.0, "std": 2.0, "sig": 5, "r_unit": "Ang", "e_unit": "kcal/mol"},
        )
        return Case(load(f"{folder}/model.npz"), MOLECULE, POSITIONS)


# A kernel's large coefficients cancel, which leaves more rounding.
KERNEL = {"roundoff": 1e-6, "force_tolerance": 1e-3, "large_batch": 100}
HF = "pyscf:hf/sto-3g"
SLOW = {"large_batch": 8, "examples": 4}
CASES = {
    "harmonic": named("harmonic"),
    "morse": named("morse"),
    "xtb": named("xtb", roundoff=1e-6, **SLOW),
    "xtb solvent": named("xtb,epsilon=10", roundoff=1e-6, **SLOW),
    # The surface areas of these two come from angular grids, which are rough and do not turn.
    "xtb alpb": named("xtb,solvent=octanol", roundoff=1e-3, hessian_tolerance=0.05, **SLOW),
    "xtb cosmo": named(
        "xtb,epsilon=10,cosmo=true", roundoff=5e-3, hessian_tolerance=0.2, large_batch=1, examples=1
    ),
    "python": named("python:ase.calculators.morse:MorsePotential", hessian_tolerance=0.05, **SLOW),
    "double-well": well("double-well"),
    "double-well even": well("double-well,coupling=even"),
    "triple-well": well("triple-well"),
    "pes2008": reactive("pes2008", "C H H H H H", CH5),
    "pes2002": reactive("pes2002", "C H H H H H", CH5),
    "leps": reactive("leps,H-F=141/0.92/2.2,H-H=109/0.74/1.9/0.1", "H F H", CH5[[2, 0, 1]]),
    "pip separable": pip(order=3, separable=True),
    "gdml": fitted(gdml(length_scale=2), **KERNEL),
    "gdml gaussian": fitted(gdml(kernel="gaussian", symmetry="0,2/3,4"), **KERNEL),
    "gdml energies": fitted(gdml(labels="energies"), **KERNEL),
    "gdml pair-triple": fitted(gdml(kernel="pair-triple"), **KERNEL),
    "pyscf": lambda: Case(
        load(HF),
        Molecule([3, 1]),
        np.array([[0, 0, 0], [0.9, 0.9, 0.9]]),
        HF,
        roundoff=1e-4,
        large_batch=1,
        examples=1,
        hessian_tolerance=0.02,
        force_tolerance=1e-4,
    ),
    "npz": sgdml_file,
    "program": program,
    "pip pruned": pip(terms=60, fragments=[[0, 1, 3], [1, 2, 4]]),
    "delta": fitted(lambda data: fit_delta(data, load("morse"), quadratic)),
    "delta embedded": fitted(
        lambda data: fit_delta(data, quadratic(data), gdml(length_scale=1)), **KERNEL
    ),
    "committee": fitted(lambda data: fit_committee(data, quadratic, 3)),
    "pip": pip(order=4),
    "pip yukawa": pip(order=3, variable="yukawa"),
    "pip inverse": pip(order=3, variable="inverse"),
    "pip reduced": pip(order=3, symmetry="0,2/3,4"),
    "pip subgroup": pip(order=3, symmetry=PermutationGroup(5, [[2, 1, 0, 4, 3]])),
}
if find_spec("pes_nn"):
    CASES |= {f"network {k}": network(k) for k in ("physnet", "schnet", "allegro", "mace", "pipnn")}
    CASES["delta networks"] = network("pipnn", "morse")


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]()


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_conformance(case, check):
    check(case)


def test_no_backend_is_left_out():
    assert {name.split()[0] for name in CASES} == backends(NAMED) | backends(MODELS) | backends(
        FORMATS
    )
