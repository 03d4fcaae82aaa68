import h5py
import numpy as np
import polars
import pytest

from pes_data import Dataset, Frame, InputError, Molecule, read, write
from pes_data.container import Record, write_record

WATER = np.array([[0, 0, 0.1], [0, 0.76, -0.48], [0, -0.76, -0.48]])


@pytest.fixture
def mixed():
    text = 'say "=1+1" \\n\nand\u2028more'
    return Dataset.from_frames(
        [
            Frame(
                Molecule.from_symbols("O H D"),
                WATER / 0.99,
                -1 / 3,
                WATER * 0.1,
                np.array([0, 0.1, 0.2]),
                {"note": text, "step": 3, "kept": True, "serial": "007", "odd key": "1.5"},
                {"charges": [[-0.8], [0.4], [0.4]]},
            ),
            Frame(Molecule.from_symbols("O H", charge=-1), WATER[:2], columns={"note": "=cmd()"}),
            Frame(Molecule.from_symbols("O", multiplicity=3), WATER[:1], -2.0),
        ],
        level="CCSD(T)/aug-cc-pVTZ, frozen core",
    )


@pytest.mark.parametrize("name", ["a.h5", "a.xyz", "a.extxyz.gz", "a.xyz.bz2", "A.XYZ.XZ"])
def test_files_keep_everything(mixed, tmp_path, name):
    write(tmp_path / name, mixed)
    again = read(tmp_path / name)
    assert (again.digest(), again.level) == (mixed.digest(), mixed.level)
    for before, after in zip(mixed, again, strict=True):
        assert (after.columns, after.atom_columns) == (before.columns, before.atom_columns)
        np.testing.assert_array_equal(after.dipole, before.dipole)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_ase_reads_our_extxyz(mixed, tmp_path):
    import ase.io

    write(tmp_path / "a.extxyz", mixed)
    atoms = ase.io.read(tmp_path / "a.extxyz", 0)
    assert atoms.get_potential_energy() == -1 / 3
    np.testing.assert_array_equal(atoms.get_forces(), mixed[0].forces)
    assert atoms.get_masses()[2] == pytest.approx(2.0141018)


def test_csv_keeps_text_as_text(mixed, tmp_path):
    write(tmp_path / "a.csv", mixed)
    write(tmp_path / "a.parquet", mixed)
    assert polars.read_csv(tmp_path / "a.csv")["note"][1] == "'=cmd()"
    assert polars.read_parquet(tmp_path / "a.parquet")["energy_ev"].to_list() == [-1 / 3, None, -2]


def test_indexing_and_joining(mixed):
    assert mixed[1].energy is None and mixed[1].forces is None
    joined = Dataset.concatenate([mixed[[2, 0]], mixed[1:2]])
    assert [frame.molecule.formula for frame in joined] == ["O", "H2O", "HO"]
    np.testing.assert_array_equal(joined[1].forces, mixed[0].forces)
    with pytest.raises(InputError, match="mix levels"):
        Dataset.concatenate([mixed, Dataset.from_frames(mixed, level="HF")])


def test_nan_labels_are_refused():
    with pytest.raises(InputError, match="Frame 1 has NaN"):
        Dataset.from_arrays(Molecule.from_symbols("O H H"), [WATER, WATER], [0, np.nan])


def test_splits_keep_groups_together():
    data = Dataset.from_arrays(Molecule.from_symbols("O H H"), [WATER] * 100, np.arange(100))
    assert [len(part) for part in data.split(0.1)] == [90, 10]
    assert data.split(0.1, seed=1)[1].digest() != data.split(0.1, seed=2)[1].digest()
    train, held = data.with_columns(trajectory=np.arange(100) % 10).split(0.2)
    assert len(held) == 20
    assert not set(train.columns["trajectory"]) & set(held.columns["trajectory"])
    assert data.with_columns(trajectory=0).split(0.05)[1].energies.tolist() == [95, 96, 97, 98, 99]


def test_a_failed_write_keeps_the_old_file(mixed, tmp_path):
    write(tmp_path / "a.xyz", mixed)
    with pytest.raises(InputError, match="reserves"):
        write(tmp_path / "a.xyz", mixed.with_columns(energy=1.0))
    assert len(read(tmp_path / "a.xyz")) == 3 and len(list(tmp_path.iterdir())) == 1


def test_damaged_or_foreign_containers_are_refused(mixed, tmp_path):
    path = tmp_path / "a.h5"
    write(path, mixed)
    whole = path.read_bytes()
    at = whole.index(np.float64(-1 / 3).tobytes())
    for damaged in (whole[: len(whole) // 2], whole[:at] + b"x" + whole[at + 1 :], b"text"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"a\.h5"):
            read(path)
    for message, add in {
        "links elsewhere": lambda f: f.update(x=h5py.ExternalLink("other.h5", "/")),
        "more data than it holds": lambda f: f.create_dataset("x", (10**12,), "f8", chunks=(9,)),
    }.items():
        path.write_bytes(whole)
        with h5py.File(path, "r+") as file:
            add(file)
        with pytest.raises(InputError, match=message):
            read(path)
    write_record(path, Record("dataset", 99))
    with pytest.raises(InputError, match="Upgrade"):
        read(path)
