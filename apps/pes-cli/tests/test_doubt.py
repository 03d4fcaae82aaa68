import numpy as np
import pytest

from pes_core import DoubtWarning, find_minimum, load
from pes_data import Dataset, Frame, read_geometry, write
from pes_data.ase_atoms import to_atoms
from pes_pip import fit_pip


@pytest.fixture(scope="module")
def water(examples):
    start = read_geometry(examples / "water.xyz")
    minimum = find_minimum(load("morse").surface(start.molecule), start.positions)
    return Frame(start.molecule, minimum.positions)


@pytest.fixture(scope="module")
def polynomial(water):
    positions = water.positions + np.random.default_rng(0).normal(0, 0.08, (300, 3, 3))
    labels = load("morse").surface(water.molecule).energy_and_forces(positions)
    return fit_pip(Dataset.from_arrays(water.molecule, positions, *labels), order=4).model


def test_any_fits_calculator_warns_when_it_leaves_its_data(water, polynomial, recwarn):
    atoms = to_atoms(water.molecule, water.positions)
    atoms.calc = polynomial.calculator()
    atoms.get_forces()
    assert not recwarn.list
    atoms.positions *= 2
    with pytest.warns(DoubtWarning, match="outside the data"):
        atoms.get_forces()


def test_dynamics_are_checked_or_say_that_they_are_not(water, polynomial, shell):
    write(shell.folder / "water.xyz", water)
    polynomial.save(shell.folder / "fit.h5")
    run = ("pes", "md", "fit.h5", "water.xyz", "--time", 0.02, "--temperature", 50)
    unchecked = shell.json(*run, "--report", "run.html")
    assert "not checked" in unchecked["warnings"][0]
    assert "not checked" in (shell.folder / "run.html").read_text()
    checked = shell.json(*run, "--check", "morse")
    assert 0 < checked["energy_error_range_ev"] < 0.05 and "warnings" not in checked


def test_a_minimum_with_other_bonds_says_so(shell):
    (shell.folder / "apart.xyz").write_text("2\n\nH 0 0 0\nF 0 0 1.3\n")
    (shell.folder / "bound.xyz").write_text("2\n\nH 0 0 0\nF 0 0 1.0\n")
    (warning,) = shell.json("pes", "opt", "morse", "apart.xyz", "-o", "a.xyz")["warnings"]
    assert "H0–F1 has formed" in warning
    assert "warnings" not in shell.json("pes", "opt", "morse", "bound.xyz", "-o", "b.xyz")
