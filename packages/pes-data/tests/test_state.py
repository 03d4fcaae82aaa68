"""Charge, spin and isotopes, as people and other programs state them."""

from pathlib import Path

import ase.build
import ase.io
import numpy as np
import pytest
from ase.calculators.lj import LennardJones

from pes_data import Dataset, Frame, InputError, Molecule, UnstatedError, read, read_all, write
from pes_data.ase_atoms import molecule_of, to_atoms
from pes_data.state import State

CASES = Path(__file__).parent / "cases" / "xyz"
ATOMS = {
    "OH": "O 0 0 0\nH 0 0 0.97\n",
    "CH2": "C 0 0 0.106\nH 0 0.99 -0.32\nH 0 -0.99 -0.32\n",
}
BOND = np.array([[0, 0, 0], [0, 0, 0.97]])


@pytest.fixture
def parse(tmp_path):
    def parse(name, comment, copies=1, **options):
        atoms = ATOMS[name]
        (tmp_path / "a.xyz").write_text(f"{atoms.count(chr(10))}\n{comment}\n{atoms}" * copies)
        return read(tmp_path / "a.xyz", **options)

    return parse


@pytest.mark.parametrize(
    ("name", "species"),
    [
        ("omol_triplet.extxyz", ("CH2", 0, 3)),
        ("ase_charged.extxyz", ("H3O", 1, 1)),
        ("anion.xyz", ("H3O2", -1, 1)),
    ],
)
def test_files_of_other_programs(name, species):
    assert read(CASES / name).molecule.species == species


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize(
    ("name", "comment", "charge", "multiplicity"),
    [
        *(
            ("OH", comment, -1, 1)
            for comment in [
                "charge -1",
                "charge: -1",
                "hydroxide, Charge:-1.",
                "-1 1",
                "-1,1",
                "* xyz -1 1",
                "net_charge=-1",
                "TotalCharge=-1.0",
                "total charge = -1",
                "chrg=−1",
                "charge=1-",
                "Charge = -1 Multiplicity = 1",
                "charge=-1 spin=1",
                "charge=-1 spin=0",
                "$chrg -1",
                '{"charge": -1, "multiplicity": 1}',
                "charge and multiplicity = -1 1",
                "Charge/Multiplicity: -1 1",
                "xtb --chrg -1 --uhf 0",
                "charge=-1;mult=1",
                "q=-1",
            ]
        ),
        *(
            ("OH", comment, 0, 2)
            for comment in ["uhf=1", "spin=2", "spin=0.5", "spin 1/2", "charge=0 spin=1", "0 2"]
        ),
        *(
            ("CH2", comment, 0, 3)
            for comment in [
                "uhf=2",
                "mult: 3",
                "multiplicity 3",
                "spin=triplet",
                "Triplet methylene",
                "charge=0 spin=2",
                "total_spin=3",
                "unpaired electrons: 2",
                "multiplicity=3 spin=1",
            ]
        ),
        ("CH2", "singlet-triplet crossing, step 3, uhf=T", 0, 1),
        ("CH2", "charge +1", 1, 2),
        ("CH2", "q=+1 S=3/2", 1, 4),
        ("CH2", "Mulliken charge 0.25 on C, a cation-pi monomer", 0, 1),
        ("CH2", "doublet of doublets in NMR", 0, 1),
    ],
)
def test_spellings(parse, name, comment, charge, multiplicity, copies):
    assert parse(name, comment, copies).molecule.species[1:] == (charge, multiplicity)


@pytest.mark.parametrize(
    ("name", "comment", "message"),
    [
        ("OH", "charge=-1 net_charge=1", "charges -1 and 1"),
        ("CH2", "multiplicity=1 uhf=2", "multiplicities 1 and 3"),
        ("CH2", "spin=2", "State the charge"),
        ("CH2", "methylene cation", "State the charge"),
        ("CH2", "CH2+ at its minimum", "State the charge"),
        ("CH2", "[CH2]+", "State the charge"),
        ("CH2", "1 2 methylene", "State the charge"),
        ("CH2", "S0 minimum, start for triplet search", "no multiplicity"),
        ("OH", "spin=0", "cannot have multiplicity 1"),
    ],
)
def test_what_is_ambiguous_is_asked(parse, name, comment, message):
    with pytest.raises(InputError, match=message):
        parse(name, comment)


def test_states_may_change_from_frame_to_frame(tmp_path):
    states = [(0, 2), (-1, 1), (1, 3), (0, 2), (1, 1)]
    text = "".join(f"2\nnet_charge={q} spin={m}\n{ATOMS['OH']}" for q, m in states)
    (tmp_path / "a.xyz").write_text(text)
    assert [frame.molecule.species[1:] for frame in read(tmp_path / "a.xyz")] == states


@pytest.mark.parametrize("symbols", ["O H", "O O", "C H H", "N"])
def test_a_doubtful_state_is_asked_for(symbols):
    with pytest.raises(UnstatedError):
        Molecule.from_symbols(symbols).settled()


def test_a_stated_or_closed_shell_state_is_not():
    assert Molecule.from_symbols("O H H").settled().state == State(0, 1)
    assert Molecule.from_symbols("O H", charge=0).settled().state == State(0, 2)
    assert Molecule.from_symbols("O O", multiplicity=1).settled().state == State(0, 1)


@pytest.mark.parametrize("name", ["b.h5", "b.extxyz", "b.npz"])
def test_converting_settles_nothing(parse, tmp_path, name):
    write(tmp_path / name, parse("OH", "energy=-3 energy_unit=eV"))
    assert read(tmp_path / name).molecule.is_in_doubt
    assert read(tmp_path / name, charge=-1).molecule.species == ("HO", -1, 1)


@pytest.mark.parametrize("name", ["b.h5", "b.extxyz", "b.npz"])
def test_an_option_cannot_change_the_state_of_labels(tmp_path, name):
    write(tmp_path / name, Frame(Molecule.from_symbols("O H", -1, 1), BOND, -3.0))
    for option in ({"charge": 1}, {"multiplicity": 3}):
        with pytest.raises(InputError, match="labels were computed with"):
            read(tmp_path / name, **option)
    assert read(tmp_path / name, charge=-1)[0].energy == pytest.approx(-3)
    assert read(tmp_path / name, charge=0, labels=False).molecule.species == ("HO", 0, 2)


def test_an_ion_is_not_joined_with_frames_of_no_state(parse, tmp_path):
    write(tmp_path / "ion.xyz", parse("OH", "charge=-1"))
    parse("OH", "")
    with pytest.raises(UnstatedError, match=r"a\.xyz states no charge"):
        read_all([tmp_path / "ion.xyz", tmp_path / "a.xyz"])


@pytest.mark.parametrize(
    ("name", "layout"), [("a.npz", None), ("a.npz", "physnet"), ("a.inp", None), ("a.xyz", None)]
)
def test_isotopes_are_kept(tmp_path, name, layout):
    molecule = Molecule.from_symbols("18O D", charge=-1)
    write(tmp_path / name, Dataset.from_arrays(molecule, [BOND], [-3.0]), layout)
    again = read(tmp_path / name, energy_unit="hartree" if name == "a.inp" else None)
    assert again.molecule.masses == pytest.approx([17.9991596, 2.0141018])


@pytest.mark.parametrize(
    "text",
    [
        "2\n\n[18O] 0 0 0\nD 0 0 0.97\n",
        "2\n\nO(Iso=18) 0 0 0\nH(iso=2) 0 0 0.97\n",
        "2\nProperties=species:S:1:pos:R:3:isotope:I:1\nO 0 0 0 18\nH 0 0 0.97 2\n",
    ],
)
def test_spellings_of_isotopes(tmp_path, text):
    (tmp_path / "a.xyz").write_text(text)
    assert read(tmp_path / "a.xyz").molecule.masses == pytest.approx([17.9991596, 2.0141018])


@pytest.mark.parametrize("name", ["a.traj", "a.db", "a.extxyz"])
def test_ase_says_the_same_in_memory_and_in_files(tmp_path, name):
    oxygen = ase.build.molecule("O2")
    ase.io.write(tmp_path / name, oxygen)
    assert molecule_of(oxygen) == read(tmp_path / name).molecule == Molecule([8, 8], None, 0, 3)


@pytest.mark.parametrize("name", ["a.traj", "a.db"])
def test_labels_have_the_state_that_their_calculator_was_set_to(tmp_path, name):
    atoms = ase.build.molecule("H2CO")
    atoms.calc = LennardJones(multiplicity=3)
    atoms.get_potential_energy()
    ase.io.write(tmp_path / name, atoms)
    assert read(tmp_path / name).molecule.multiplicity == 3


def test_a_charge_in_the_first_frame_alone_is_asked_about(tmp_path):
    (tmp_path / "a.xyz").write_text(f"3\ncharge=2\n{ATOMS['CH2']}3\n\n{ATOMS['CH2']}")
    with pytest.raises(UnstatedError, match="for some frames"):
        read(tmp_path / "a.xyz")


def test_atoms_carry_the_keys_that_other_models_read(tmp_path):
    cation = Molecule.from_symbols("O H", 1, 3)
    atoms = to_atoms(cation, BOND)
    assert [atoms.info[key] for key in ("charge", "spin", "mult")] == [1, 3, 3]
    assert molecule_of(atoms) == cation
    write(tmp_path / "a.extxyz", Frame(cation, BOND))
    assert ase.io.read(tmp_path / "a.extxyz").info["spin"] == 3
