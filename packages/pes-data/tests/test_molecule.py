import pytest
from scipy import constants

from pes_data import InputError, Molecule, units


def test_units_match_codata():
    ev = constants.e
    expected = {
        "HARTREE": constants.value("Hartree energy in eV"),
        "BOHR": constants.value("Bohr radius") * 1e10,
        "WAVENUMBER": constants.h * constants.c * 100 / ev,
        "KCAL_PER_MOL": 4184 / constants.N_A / ev,
        "ELECTRON_MASS": constants.value("electron mass in u"),
        "ATOMIC_TIME": constants.value("atomic unit of time") * 1e15,
        "DEBYE": 1e-21 / constants.c / ev * 1e10,
        "BOLTZMANN": constants.k / ev,
        "HBAR": constants.hbar / ev * 1e15,
        "MASS_ENERGY": constants.m_u * 1e10 / ev,
    }
    assert {name: getattr(units, name) for name in expected} == pytest.approx(expected, rel=1e-8)
    assert units.force_unit("kcal/mol/Å") == pytest.approx(0.0433641042)
    assert units.force_unit("Hartree/Bohr") == pytest.approx(51.4220675)


def test_masses_are_of_isotopes():
    molecule = Molecule.from_symbols("h D t 8 13C cl1")
    assert molecule.numbers.tolist() == [1, 1, 1, 8, 6, 17]
    expected = [1.00782503, 2.01410178, 3.01604928, 15.99491462, 13.00335484, 34.9688527]
    assert molecule.masses == pytest.approx(expected, abs=1e-7)
    assert molecule.formula == "CH3ClO"


def test_isotope_substitution():
    water = Molecule.from_symbols("O H H")
    assert water.with_isotopes({1: "D", 0: "18O"}) == Molecule.from_symbols("18O D H")
    for wrong in ({0: "D"}, {3: "D"}, {0: "O18"}, {1: "99H"}, {1: -1.0}):
        with pytest.raises(InputError):
            water.with_isotopes(wrong)


def test_multiplicity_must_suit_the_electrons():
    assert Molecule.from_symbols("O H").multiplicity == 2
    assert Molecule.from_symbols("O H", charge=-1).multiplicity == 1
    with pytest.raises(InputError, match="9 electrons"):
        Molecule.from_symbols("O H", multiplicity=1)
