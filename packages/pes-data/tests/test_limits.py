"""Oversize input and full disks."""

import gzip
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from pes_data import Dataset, InputError, Molecule, read, write
from pes_data.checks import nearest_neighbours

WATER = "3\n\nO 0 0 0.117\nH 0 0.757 -0.469\nH 0 -0.757 -0.469\n"


def test_packed_zeros_are_not_unpacked(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", z=[1, 1], R=np.zeros((10**6, 2, 3)))
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("line", "message"), [("\n", "blank lines in a row"), (" " * 10**5 + "\n", "unpacks to over")]
)
def test_packed_blank_lines(tmp_path, line, message):
    packed = gzip.compress(line.encode() * (10**6 // len(line)))
    (tmp_path / "a.xyz.gz").write_bytes(200 * packed)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.xyz.gz")


def test_packed_archives(tmp_path):
    (tmp_path / "a.xyz").write_text(" " * (40 * 10**6))
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.xyz", "a.xyz")
    with pytest.raises(InputError, match="unpacks to over"):
        read(tmp_path / "a.tar.gz")


def test_a_folder_names_a_truncated_file(tmp_path):
    (tmp_path / "a.xyz").write_text(WATER)
    (tmp_path / "b.xyz.gz").write_bytes(gzip.compress(WATER.encode())[:-12])
    with pytest.raises(InputError, match=r"1 file\(s\)[\s\S]*b\.xyz\.gz: cannot be read"):
        read(tmp_path)


def test_neighbours_of_many_atoms():
    positions = np.random.default_rng(0).uniform(0, 20, (2, 300, 3))
    distances = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1)
    distances[:, np.arange(300), np.arange(300)] = np.inf
    nearest, neighbour = nearest_neighbours(positions)
    np.testing.assert_allclose(nearest, distances.min(axis=2))
    np.testing.assert_array_equal(neighbour, distances.argmin(axis=2))


def test_a_frame_of_many_equal_atoms(tmp_path):
    (tmp_path / "a.xyz").write_text("50000\n\n" + "H 0 0 0\n" * 50_000)
    with pytest.raises(InputError, match="overlap"):
        read(tmp_path / "a.xyz")


FULL_DISK = """
import resource, sys, polars
from pes_data import PesError, read, write
data = read("big.h5")
resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))
for name in sys.argv[1:]:
    try:
        write(name, data)
    except PesError as error:
        print(error)
"""


def test_a_full_disk_gives_one_message_and_keeps_the_old_file(tmp_path):
    pytest.importorskip("resource")
    rng = np.random.default_rng(0)
    positions = rng.normal(0, 0.01, (3000, 2, 3)) + np.array([[0, 0, 0], [0, 0, 1]])
    write(tmp_path / "big.h5", Dataset.from_arrays(Molecule([1, 9]), positions, rng.random(3000)))
    names = ["a.h5", "a.parquet", "a.csv", "a.npz", "a.extxyz", "a.extxyz.gz"]
    for name in names:
        (tmp_path / name).write_text("old")
    command = [sys.executable, "-c", FULL_DISK, *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == [
        f"Cannot write {name}" for name in names
    ]
    assert all((tmp_path / name).read_text() == "old" for name in names)
    assert len(list(tmp_path.iterdir())) == len(names) + 1
