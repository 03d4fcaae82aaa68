import contextlib
import json
import tarfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pes_data import Dataset, InputError, Molecule, read, units, write

FRAME = """3
Properties=species:S:1:pos:R:3:forces:R:3 energy=-1.5E+01 charge=1
O 0.0 0.0 1.0E-01 0.0 0.0 0.2
H 0.0 0.76 -0.48 0.0 0.1 -0.1
H 0.0 -0.76 -0.48 0.0 -0.1 -0.1
"""
PLAIN = "2\n{}\nO 0 0 0\nH 0 0 0.97\n"


@pytest.fixture
def parse(tmp_path):
    def parse(text, **options):
        (tmp_path / "a.xyz").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(tmp_path / "a.xyz", **options)

    return parse


def atom_lines(change):
    return lambda text: "\n".join(
        change(s) if s[:2] in ("O ", "H ") else s for s in text.split("\n")
    )


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: "My water\n\n" + text.rstrip(),
        lambda text: text.replace("E+", "D+").replace("E-", "d-"),
        lambda text: text.replace("=", " = "),
        str.lower,
        str.upper,
        atom_lines(lambda line: line.replace(" ", ",")),
        atom_lines(lambda line: line.replace(" ", "; ")),
        atom_lines(lambda line: line.replace("O", "8").replace("H", "H1")),
    ],
)
def test_files_as_people_save_them(parse, resave):
    assert parse(resave(2 * FRAME)).digest() == parse(2 * FRAME).digest()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no frames"),
        (FRAME + FRAME[:-33], r"frame 1 \(line 6\): expected 3 atoms, found 2"),
        (FRAME + FRAME[:-6], "frame 1.*atom 2 has 6 fields"),
        (FRAME.replace("3\n", "2\n", 1), "more atoms than its count"),
        (FRAME.replace("3\n", "99999999999\n", 1), "atom count must be"),
        (FRAME.replace("-1.5E+01", "nan"), "NaN or infinite energy"),
        (FRAME.replace("0.2", "inf"), "NaN or infinite forces"),
        (FRAME.replace("0.76", "0,76"), "decimals with a point"),
        (FRAME.replace("O ", "Xx "), "not an element"),
        (FRAME.replace("-0.76", "0.75"), "atoms 1 and 2 overlap"),
        (FRAME.replace("charge=1", "charge=0.5"), "whole number"),
        (FRAME.replace("energy=", "energy_xtb=1 energy_ref="), "--energy-key"),
        (FRAME.replace("charge=1", 'Lattice="3 0 0 0 3 0 0 0 3"'), "periodic images"),
        (FRAME.encode("utf-16"), "not UTF-8"),
        ("2\nO 0 0 0\nH 0 0 1\n", "comment line after the count is missing"),
        (PLAIN.format(-75.3), "--energy-unit"),
        (PLAIN.format("").replace("0.97", "1.83"), "--length-unit bohr"),
        ("1\n\nO 0 0 0 1 1 1\n", "--force-unit"),
    ],
)
def test_bad_files_name_the_cause(parse, text, message):
    with pytest.raises(InputError, match=rf"a\.xyz: .*{message}"):
        parse(text)


def test_stated_units_against_literal_values(parse):
    frame = parse(FRAME, energy_unit="kcal/mol", length_unit="bohr", gradients=True)[0]
    assert frame.energy == pytest.approx(-0.65046156)
    assert frame.positions[1, 1] == pytest.approx(0.40217468)
    assert frame.forces[0, 2] == pytest.approx(-0.01638926)
    for comment in ("-2.0", " energy: -2.0 gnorm: 0.1 xtb: 6.6.0", "Coordinates from job E -2.0"):
        assert parse(PLAIN.format(comment), energy_unit="Eh")[0].energy == pytest.approx(
            -54.4227725
        )
    with pytest.raises(InputError, match="unit is eV, not hartree"):
        parse(PLAIN.format("energy=1 energy_unit=eV"), energy_unit="hartree")


@pytest.mark.parametrize(
    ("energy_factor", "force_factor", "message"),
    [
        (1, -1, "--gradients"),
        (1, units.BOHR, "per bohr"),
        (1 / units.HARTREE, 1, "--energy-unit"),
        (1 / units.HARTREE, 1 / units.HARTREE, "hartree looks likely"),
        (23.06, 23.06, "kcal/mol looks likely"),
    ],
)
def test_wrong_labels_are_diagnosed(tmp_path, parse, energy_factor, force_factor, message):
    water = parse(FRAME)[0].positions
    positions = water + np.random.default_rng(0).normal(0, 0.05, (60, 3, 3))
    bonds = positions[:, :, None] - positions[:, None]
    lengths = np.linalg.norm(bonds, axis=-1)
    stretch = lengths - np.linalg.norm(water[:, None] - water, axis=-1)
    energies = 5 * np.sum(stretch**2, axis=(1, 2))
    forces = -20 * np.sum((stretch / (lengths + np.eye(3)))[..., None] * bonds, axis=2)

    def saved(energies, forces):
        data = Dataset.from_arrays(Molecule.from_symbols("O H H"), positions, energies, forces)
        write(tmp_path / "b.xyz", data)
        return (tmp_path / "b.xyz").read_text().replace('energy_unit="eV"', "")

    assert len(parse(saved(energies, forces))) == 60
    with pytest.raises(InputError, match=message):
        parse(saved(energy_factor * energies, force_factor * forces))


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(FRAME)), st.integers(0, 6), st.text(' \n="\\:,;-.0189eRSOH', max_size=5))
def test_any_damage_gives_a_clear_error_or_finite_frames(parse, at, length, junk):
    with contextlib.suppress(InputError):
        assert np.isfinite(parse(FRAME[:at] + junk + FRAME[at + length :]).atom_positions).all()


def test_original_h3o2_file_needs_its_units(shared_data, parse):
    with tarfile.open(shared_data / "h3o2/h3o2m_traindata.tar") as archive:
        text = archive.extractfile(next(m for m in archive if m.isfile())).read()
    with pytest.raises(InputError, match="bohr"):
        parse(text)
    ours = parse(text, energy_unit="hartree", length_unit="bohr")
    theirs = read(shared_data / "h3o2/h3o2-train.extxyz.gz")
    np.testing.assert_allclose(ours.forces, theirs.forces, atol=1e-8)
    np.testing.assert_allclose(ours.energies, theirs.energies, atol=1e-8)


def test_real_xyz_files(shared_data):
    expected = json.loads((shared_data / "inputs/expected.json").read_text())["files"]
    names = [name for name in expected if name.endswith(".xyz") and "frames" in expected[name]]
    assert len(names) >= 5
    for name in (name for name in names if "energy_eV" in expected[name]):
        facts, path = expected[name], shared_data / "inputs" / name
        data = read(path, **facts.get("needs", {}))
        assert len(data) == facts["frames"]
        assert data[0].energy == pytest.approx(facts["energy_eV"], rel=1e-7)
        if "needs" in facts:
            with pytest.raises(InputError, match="--energy-unit"):
                read(path)
