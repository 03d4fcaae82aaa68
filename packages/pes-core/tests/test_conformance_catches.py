"""Each property of the suite must catch a surface that breaks it."""

import numpy as np
import pytest

from pes_core import Potential, Surface, conformance, load
from pes_core.conformance import CHECKS, Case
from pes_data import Molecule

MOLECULE = Molecule.from_symbols("O H H")
WATER = np.array([[0, 0, 0.1], [0, 0.76, -0.48], [0, -0.76, -0.48]])


class Sound(Surface):
    def _energy_and_forces(self, batch):
        return load_morse(self.molecule).energy_and_forces(batch)


def load_morse(molecule, morse=load("morse")):  # noqa: B008
    return morse.surface(molecule)


def with_energy(extra):
    class Broken(Sound):
        def _energy_and_forces(self, batch):
            energies, forces = super()._energy_and_forces(batch)
            return energies + 1e-5 * extra(batch), forces

    return Broken


class WrongForces(Sound):
    def _energy_and_forces(self, batch):
        energies, forces = super()._energy_and_forces(batch)
        return energies, 1.001 * forces


class WrongHessian(Sound):
    def _hessian(self, batch):
        return 1.01 * super()._hessian(batch)


class Recentres(Sound):
    def _energy(self, batch):
        batch -= batch.mean(axis=1, keepdims=True)
        return super()._energy(batch)


class Wrapped(Potential):
    level = load("morse").level

    def __init__(self, kind):
        self.kind = kind

    def surface(self, molecule, reference=None):
        return self.kind(molecule)


def first_bond(batch):
    return np.linalg.norm(batch[:, 0] - batch[:, 1], axis=-1)


BROKEN = {
    "permutation_invariance": with_energy(first_bond),
    "any_atom_order": with_energy(first_bond),
    "rotation_invariance": with_energy(lambda batch: batch[:, 0, 2] - batch[:, 1:, 2].mean(axis=1)),
    "translation_invariance": with_energy(lambda batch: np.sum(batch**2, axis=(1, 2))),
    "forces_match_energies": WrongForces,
    "hessian_matches_forces": WrongHessian,
    "batch_equals_single": with_energy(lambda batch: len(batch) > 500),
    "inputs_unchanged": Recentres,
    "save_and_load": with_energy(lambda batch: 1),
}


@pytest.mark.parametrize("name", [check.__name__ for check in CHECKS])
def test_the_property_passes_a_sound_surface_and_fails_a_broken_one(name):
    check = getattr(conformance, name)
    check(Case(Wrapped(Sound), MOLECULE, WATER, "morse"))
    with pytest.raises(AssertionError):
        check(Case(Wrapped(BROKEN[name]), MOLECULE, WATER, "morse"))
