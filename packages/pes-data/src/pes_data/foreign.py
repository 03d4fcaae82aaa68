"""One file that another program or a person wrote, read and checked."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from pes_data import checks, npz, programs
from pes_data.ase_files import read_ase
from pes_data.balance import check_balance
from pes_data.dataset import Dataset
from pes_data.errors import InputError
from pes_data.read_options import ReadOptions
from pes_data.unpacking import as_text, open_text, require_plausible_size
from pes_data.xyz_reader import read_xyz

MAX_OUTPUT = 10**9  # characters
_KNOWN_OF_A_PROGRAM = ("energy", "length", "sign")  # the units, and the sign of the forces
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    LookupError,
    MemoryError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading `path` into an error that names it."""
    try:
        yield
    except InputError as error:
        raise error.within(path) from error
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot be read ({error}).") from error


def read_foreign(path: Path, options: ReadOptions) -> Dataset:
    suffix = path.suffix.lower()
    with blaming(path):
        if suffix in (".npz", ".traj", ".db"):
            data, stated = (npz.read_npz if suffix == ".npz" else read_ase)(path, options)
        elif ".tar" in map(str.lower, path.suffixes[-2:]):
            data, stated = _read_archive(path, options)
        else:
            with open_text(path) as file:
                data, stated = _read_text(file, options, path)
        checks.check_geometries(data, "length" in stated)
        check_balance(data)
        if "energy" not in stated:
            checks.check_magnitudes(data)
        if "sign" not in stated:
            checks.check_labels(data, "energy" in stated)
    return data


def _read_archive(path: Path, options: ReadOptions) -> tuple[Dataset, set[str]]:
    parts = []
    stated = set(_KNOWN_OF_A_PROGRAM)
    with tarfile.open(path) as archive:
        for member in archive:
            require_plausible_size(member.offset_data + member.size, path)
            if member.isfile():
                part, units = _read_text(as_text(archive.extractfile(member)), options, None)
                parts.append(part)
                stated &= units
    if not parts:
        raise InputError("holds no files.")
    return Dataset.concatenate(parts), stated


def _read_text(file: TextIO, options: ReadOptions, path: Path | None) -> tuple[Dataset, set[str]]:
    parse = programs.parser_for(file.read(programs.HEAD))
    file.seek(0)
    if parse is None:
        return read_xyz(file, options)
    if options.gradients or options.energy_key or options.forces_key or options.force_unit:
        raise InputError(
            "is a program's output, whose units, signs and labels are known. Leave those "
            "options out."
        )
    if len(text := file.read(MAX_OUTPUT + 1)) > MAX_OUTPUT:
        raise InputError(f"is a program's output of over {MAX_OUTPUT // 10**6} MB.")
    data = programs.read_job(parse, text, options.state, options.labels, path)
    return data if options.labels else data.without_labels(), set(_KNOWN_OF_A_PROGRAM)
