from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_core import EvaluationError, find_minimum, load
from pes_data import InputError, Molecule, read, read_geometry, units

CASES = Path(__file__).parent / "cases"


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


@pytest.mark.parametrize(
    "options", ["solvent=mud", "solvent=water,epsilon=4", "cosmo=true", "born_radii=cosmo"]
)
def test_a_solvent_is_named_in_one_way(options):
    with pytest.raises(InputError, match="solvent"):
        load(f"xtb,{options}")


@pytest.fixture(scope="module")
def glutamate():
    return read_geometry(CASES / "glutamate.xyz")


def solvated(frame, options=""):
    return load(f"xtb,accuracy=0.1{options}").surface(frame.molecule)


def test_a_dielectric_keeps_a_carboxylate_whole(glutamate):
    gas, born, cosmo = (
        solvated(glutamate, o) for o in ("", ",epsilon=10", ",epsilon=10,cosmo=true")
    )
    relaxed = find_minimum(born, glutamate.positions).positions
    assert cosmo.energy(relaxed) < cosmo.energy(glutamate.positions)
    ours, independent = (s.energy(relaxed) - gas.energy(relaxed) for s in (born, cosmo))
    assert ours == pytest.approx(independent, rel=0.1)
    with pytest.raises(EvaluationError, match="collapsed"):
        find_minimum(solvated(glutamate, ",epsilon=10,born_radii=cosmo"), glutamate.positions)


def test_a_dielectric_has_no_preferred_direction(glutamate):
    born = load("xtb,epsilon=10").surface(glutamate.molecule)
    turned = Rotation.random(rng=0).apply(glutamate.positions)
    assert born.energy(turned) == pytest.approx(born.energy(glutamate.positions), abs=1e-7)


@pytest.mark.parametrize(("number", "radius"), [(8, 1.638), (16, 2.0), (17, 2.05)])
def test_an_ion_has_the_born_energy_of_its_documented_radius(number, radius):
    charge = number % 8 - 2  # a full shell, which cannot polarise
    ion = Molecule([number], charge=charge)
    gas, wet = (load(name).surface(ion).energy([[0, 0, 0]]) for name in ("xtb", "xtb,epsilon=1e6"))
    assert gas - wet == pytest.approx(14.3996 * charge**2 / (2 * radius), rel=1e-3)


def test_each_born_model_has_its_own_level():
    compact, cosmo = (load(f"xtb,epsilon=10{o}") for o in ("", ",born_radii=cosmo"))
    assert cosmo.level == "GFN2-xTB (tblite 0.8, accuracy 0.001, epsilon 10.0)" != compact.level
    assert [load(model.name).level for model in (compact, cosmo)] == [compact.level, cosmo.level]


def test_a_stored_baseline_keeps_its_born_model(tmp_path):
    """The file names its baseline xtb:gfn2,accuracy=0.001,epsilon=10.0."""
    model = load(CASES / "delta-born-v1.h5")
    model.save(tmp_path / "again.h5")
    for opened in (model, load(tmp_path / "again.h5")):
        energy = opened.surface(Molecule([9, 1])).energy([[0, 0, 0], [0, 0, 0.95]])
        assert energy == pytest.approx(-153.99987376086358, abs=1e-7)
    model.baseline = load("xtb,epsilon=10")
    model.save(tmp_path / "compact.h5")
    assert load(tmp_path / "compact.h5").baseline.born_radii == "compact"
