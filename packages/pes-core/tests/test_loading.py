import numpy as np
import pytest
from ase import Atoms
from ase.calculators.morse import MorsePotential
from ase.optimize import BFGS

from pes_core import load, loading
from pes_core.ase_bridge import AsePotential
from pes_data import Dataset, InputError, Molecule, write


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nothing.h5", "neither a model file nor"),
        ("xtb,epsilom=3", "no option"),
        ("xtb,epsilon=wet", "not a valid value"),
        ("morse,depth=-1", "above zero"),
        ("morse:deep", "too many"),
        ("python:math", "python:MODULE:NAME"),
        ("python:no_such_module_here:x", "Cannot import"),
    ],
)
def test_wrong_names(name, message):
    with pytest.raises(InputError, match=message):
        load(name)


def test_a_missing_backend_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setattr(loading, "backends", lambda group: set())
    with pytest.raises(InputError, match=r'uv pip install "\./packages/pes-reference'):
        load("xtb")


def test_a_data_set_is_not_a_model(tmp_path):
    write(tmp_path / "data.h5", Dataset.from_arrays(Molecule([1]), np.zeros((1, 1, 3))))
    with pytest.raises(InputError, match="not a model"):
        load(tmp_path / "data.h5")


def test_ase_optimises_on_our_potential():
    atoms = Atoms("OH", [[0, 0, 0], [0, 0, 1.1]], calculator=load("morse,length=1.02").calculator())
    BFGS(atoms, logfile=None).run(fmax=1e-5)
    assert atoms.get_distance(0, 1) == pytest.approx(1.02, abs=1e-5)


def test_the_calculator_follows_the_charge():
    atoms = Atoms("OH", [[0, 0, 0], [0, 0, 1]], calculator=load("xtb").calculator())
    atoms.info["charge"] = 0
    neutral = atoms.get_potential_energy()
    atoms.info["charge"] = -1
    anion = load("xtb").surface(Molecule([8, 1], charge=-1)).energy(atoms.positions)
    assert atoms.get_potential_energy() == anion != neutral


def test_an_ase_calculator_as_a_surface_matches_our_morse():
    molecule = Molecule.from_symbols("H H H")
    positions = np.eye(3) * 0.7 + np.random.default_rng(0).normal(0, 0.05, (4, 3, 3))
    theirs = AsePotential(MorsePotential(epsilon=2, rho0=1.5, r0=1), "ase").surface(molecule)
    ours = load("morse,depth=2,steepness=1.5,length=1").surface(molecule)
    np.testing.assert_allclose(theirs.energy(positions) + 6, ours.energy(positions), atol=1e-12)
    np.testing.assert_allclose(theirs.hessian(positions), ours.hessian(positions), atol=1e-4)
