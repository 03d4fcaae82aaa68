import numpy as np
import pytest
from ase import Atoms
from ase.calculators.calculator import Calculator

from pes_core import Potential, Surface
from pes_core.ase_bridge import AsePotential
from pes_data import InputError, Molecule, UnstatedError


class Telltale(Potential):
    """Its energy shows the state, and its forces and dipole the geometry."""

    level = "telltale"

    def surface(self, molecule, reference=None):
        class Bound(Surface):
            has_dipole = True

            def _energy_and_forces(self, batch):
                return np.full(len(batch), 10.0 * molecule.charge + molecule.multiplicity), -batch

            def _dipole(self, batch):
                return batch[:, 1]

        return Bound(molecule)


@pytest.fixture
def atoms():
    atoms = Atoms("CH2", [[0, 0, 0.1], [0, 1, -0.3], [0, -1, -0.3]])
    atoms.calc = Telltale().calculator()
    return atoms


def test_the_calculator_follows_the_state_of_the_atoms(atoms):
    atoms.info.update(charge=0, spin=3)
    assert atoms.get_potential_energy() == 3
    atoms.info.update(charge=1, spin=2)
    assert atoms.get_potential_energy() == 12


def test_the_calculator_obeys_its_settings(atoms):
    atoms.get_potential_energy()
    atoms.calc.set(charge=2)
    assert atoms.get_potential_energy() == 21
    with pytest.raises(InputError, match="uhf"):
        atoms.calc.set(uhf=2)


def test_nothing_is_left_from_the_last_geometry(atoms):
    atoms.get_properties(["forces", "dipole"])
    atoms.positions[1] += 0.1
    atoms.get_properties(["energy"])
    np.testing.assert_array_equal(atoms.get_forces(), -atoms.positions)
    np.testing.assert_array_equal(atoms.get_dipole_moment(), atoms.positions[1])


def test_another_calculator_is_never_given_a_guessed_state():
    with pytest.raises(UnstatedError):
        AsePotential(Calculator(), "any").surface(Molecule.from_symbols("O H"))
