import numpy as np
import pytest

from pes_core import EvaluationError, find_minimum, load
from pes_data import InputError, Molecule, read, read_geometry, units


def test_h3o2_minimum(examples):
    frame = read_geometry(examples / "h3o2.xyz")
    point = find_minimum(load("xtb").surface(frame.molecule), frame.positions)
    assert point.energy / units.HARTREE == pytest.approx(-9.810734, abs=1e-6)
    expected = [101, 563, 595, 880, 1243, 1402, 1695, 3648, 3656]
    assert point.modes.wavenumbers == pytest.approx(expected, abs=1.5)


def test_labels_match_an_independent_run(shared_data):
    frame = read(shared_data / "malonaldehyde/xtb-test.extxyz.gz")[0]
    energy, forces, dipole = load("xtb").surface(frame.molecule).labels(frame.positions)
    assert energy == pytest.approx(frame.energy, abs=1e-5)
    np.testing.assert_allclose(forces, frame.forces, atol=2e-3)
    np.testing.assert_allclose(dipole, frame.dipole, atol=2e-4)


def test_options_change_the_level_and_the_energy():
    molecule, positions = Molecule([8, 1], charge=-1), np.array([[0, 0, 0], [0, 0, 1.0]])
    gas, solvated, older = (load(name) for name in ("xtb", "xtb,epsilon=10", "xtb:gfn1"))
    assert len({gas.level, solvated.level, older.level}) == 3
    assert (
        solvated.surface(molecule).energy(positions) < gas.surface(molecule).energy(positions) - 1
    )


def test_a_failure_is_an_evaluation_error():
    with pytest.raises(EvaluationError):
        load("xtb").surface(Molecule([1, 1])).energy(np.zeros((2, 3)))


@pytest.mark.parametrize("options", ["solvent=mud", "solvent=water,epsilon=4", "cosmo=true"])
def test_a_solvent_is_named_in_one_way(options):
    with pytest.raises(InputError, match="solvent"):
        load(f"xtb,{options}")
