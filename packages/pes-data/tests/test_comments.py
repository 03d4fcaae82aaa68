"""Energies and units in the comment lines of plain xyz files."""

from pathlib import Path

import numpy as np
import pytest

from pes_data import InputError, read

CASES = Path(__file__).parent / "cases" / "xyz"
HARTREE = 27.211386
WATER = "3\n{}\nO 0 0 0.117\nH 0 0.757 -0.469\nH 0 -0.757 -0.469\n"


@pytest.fixture
def parse(tmp_path):
    def parse(comment, **options):
        (tmp_path / "a.xyz").write_text(4 * WATER.format(comment))
        return read(tmp_path / "a.xyz", **options)

    return parse


def test_an_energy_before_other_numbers():
    data = read(CASES / "energy_and_dipole.xyz", energy_unit="hartree")
    assert data.energies / HARTREE == pytest.approx([-76.3321, -76.3315])
    assert data[1].columns == {"comment": "0.0000 0.0100 -0.7350"}
    with pytest.raises(InputError, match="--energy-unit"):
        read(CASES / "energy_and_dipole.xyz")


@pytest.mark.parametrize(
    "comment",
    [
        "-76.3321 0.0 0.0 -0.73",
        "-76.3321D0, 0.0, 0.0, -0.73",
        "12 -76.3321",
        "12 0.5 -76.3321",
        "0.5 -76.3321",
        "Energy: -76.3321",
        "frame 3 r 0.96 SCF -76.3321",
        "i = 1, time = 0.500, E = -76.3321",
        "SCF Done: E(RHF) = -76.3321 A.U. after 9 cycles",
        "-76.3321 charge 0",
        "SCF -76.3321 zero-point energy 0.051",
        "Total energy: -76.3321",
    ],
)
def test_a_stated_unit_finds_the_energy(parse, comment):
    assert parse(comment, energy_unit="hartree").energies / HARTREE == pytest.approx([-76.3321] * 4)


@pytest.mark.parametrize("comment", ["-76.3321 Eh", "energy=-76.3321 hartree", "E -76.3321 (a.u.)"])
def test_a_unit_beside_the_energy(parse, comment):
    assert parse(comment).energies / HARTREE == pytest.approx([-76.3321] * 4)
    with pytest.raises(InputError, match="not in the stated unit"):
        parse(comment, energy_unit="kcal/mol")


@pytest.mark.parametrize(
    ("comment", "key"), [("r 0.96 V 0.25", "1"), ("3 0.96 0.25", "2"), ("r=0.96 V=0.25", "V")]
)
def test_numbers_that_may_be_the_energy_are_never_dropped(parse, comment, key):
    with pytest.raises(InputError, match="--energy-key"):
        parse(comment, energy_unit="eV")
    assert parse(comment, energy_unit="eV", energy_key=key).energies.tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("Energy: -76,3321", "decimals with a point"),
        ("1.20 -5.07", "--energy-key"),
        ("total energy = -76.2 potential = -76.3", "--energy-key"),
    ],
)
def test_a_doubtful_energy_is_refused(parse, comment, message):
    with pytest.raises(InputError, match=message):
        parse(comment, energy_unit="hartree")


def test_another_kind_of_energy_is_not_the_label(parse):
    data = parse("E(S0) = -76.3321 Eh, excitation energy: 7.0 eV")
    assert data[0].energy / HARTREE == pytest.approx(-76.3321)


def test_a_geometry_needs_no_energy(parse):
    assert not parse("-76.3321 0.1", labels=False).has_energy.any()
    assert not parse("scan at 1.5 au").has_energy.any()


def test_bulk_reading_of_numbers_equals_careful_reading(tmp_path, monkeypatch):
    comments = [f"-76.{i}  .{i} -0.7{i}" for i in range(20)]
    (tmp_path / "a.xyz").write_text("".join(map(WATER.format, comments)))
    quick = read(tmp_path / "a.xyz", energy_unit="hartree")
    monkeypatch.setattr("pes_data.xyz_reader.read_alike", lambda *arguments: None)
    assert quick.table().equals(read(tmp_path / "a.xyz", energy_unit="hartree").table())


def test_ipi_states_its_unit(tmp_path):
    data = read(CASES / "ipi_bohr_h2.xyz")
    assert np.linalg.norm(np.diff(data[0].positions, axis=0)) == pytest.approx(0.7408, abs=1e-4)
    text = (CASES / "ipi_bohr_h2.xyz").read_text()
    (tmp_path / "a.xyz").write_text(text.replace("positions{", "forces{"))
    with pytest.raises(InputError, match="not of positions"):
        read(tmp_path / "a.xyz")


def test_bohr_in_a_comment(parse):
    assert parse("coordinates in bohr")[0].positions[1, 1] == pytest.approx(0.400587)
    with pytest.raises(InputError, match="--length-unit"):
        parse("converted from bohr")


def test_qm9(tmp_path):
    (tmp_path / "two.xyz").write_text(2 * (CASES / "qm9_style.xyz").read_text())
    data = read(tmp_path / "two.xyz")
    assert (len(data), data.molecule.formula) == (2, "H2O")
    assert data[0].positions[0] == pytest.approx([0, 2.1e-6, 0.117])
    assert data[0].energy / HARTREE == pytest.approx(-76.4047 - 0.0214)
