"""Reading and writing data sets; the file's name chooses the format."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pes_data import checks, npz, programs
from pes_data.ase_files import read_ase
from pes_data.atomic import atomic_path, require_writable
from pes_data.balance import check_balance
from pes_data.dataset import Dataset, Frame
from pes_data.errors import InputError
from pes_data.molecule import Molecule
from pes_data.xyz_reader import ReadOptions, read_xyz
from pes_data.xyz_writer import write_msa, write_xyz

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HDF5 = (".h5", ".hdf5")
_XYZ = (".xyz", ".extxyz")
_TABLES = (".csv", ".parquet")
_LAYOUTS = {"msa": (".inp", *_XYZ), "sgdml": (".npz",), "physnet": (".npz",)}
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
MAX_OUTPUT = 10**9  # characters


def read(
    path: str | Path,
    *,
    energy_unit: str | None = None,
    length_unit: str | None = None,
    force_unit: str | None = None,
    gradients: bool = False,
    energy_key: str | None = None,
    forces_key: str | None = None,
    charge: int | None = None,
    multiplicity: int | None = None,
    level: str | None = None,
    labels: bool = True,
) -> Dataset:
    """Read a data file, a program's output, or a folder of outputs, into Å and eV.

    extxyz is taken as Å and eV unless units are stated; plain xyz has no default energy unit.
    `force_unit` defaults to the energy unit over the length unit, and `gradients` says that the
    file holds minus the forces. `charge`, `multiplicity` and `level` replace the file's own.
    With `labels=False` only geometries and columns are read.
    """
    options = ReadOptions(
        energy_unit, length_unit, force_unit, gradients, energy_key, forces_key,
        charge, multiplicity, labels,
    )  # fmt: skip
    path = Path(path)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: no such file.")
    reader = (
        _read_folder
        if path.is_dir()
        else _read_hdf5
        if path.suffix.lower() in _HDF5
        else _read_foreign
    )
    data = reader(path, options)
    return replace(data, level=level) if level else data


def read_geometry(
    path: str | Path,
    frame: int = 0,
    *,
    length_unit: str | None = None,
    charge: int | None = None,
    multiplicity: int | None = None,
) -> Frame:
    """Read one frame, without its labels."""
    data = read(
        path, length_unit=length_unit, charge=charge, multiplicity=multiplicity, labels=False
    )
    if not -len(data) <= frame < len(data):
        raise InputError(f"{path}: no frame {frame}; it has {len(data)}, counted from 0.")
    return data[frame]


def check_output(path: str | Path, layout: str | None = None) -> None:
    """Refuse a name that `write` would refuse, before any work is done."""
    path = Path(path)
    suffix = path.suffix.lower()
    inner = path.with_suffix("").suffix.lower() if suffix in _OPENERS else suffix
    if layout and suffix not in _LAYOUTS.get(layout, ()):
        raise InputError("The layouts are msa, for .inp or .xyz, and sgdml or physnet, for .npz.")
    if inner not in _XYZ and suffix not in (*_HDF5, *_TABLES, ".npz", ".inp"):
        raise InputError(
            f"{path}: unknown format. Use .h5, .extxyz or .xyz (optionally .gz, .bz2 or .xz), "
            ".npz, .inp (MSA), or .csv or .parquet for a table without geometries."
        )
    require_writable(path)


def write(path: str | Path, data: Dataset | Frame, layout: str | None = None) -> None:
    """Write atomically. CSV and Parquet hold `Dataset.table`, with no geometries.

    `layout` is `msa`, `sgdml` or `physnet`. An .npz of one molecule is sGDML's by default.
    """
    check_output(path, layout)
    data = Dataset.from_frames([data]) if isinstance(data, Frame) else data
    suffix = Path(path).suffix.lower()
    if suffix in _HDF5:
        from pes_data import container, dataset_record

        container.write_record(path, dataset_record.to_record(data))
    elif suffix in _TABLES:
        from pes_data.tables import write_table

        write_table(path, data.table())
    elif suffix == ".npz":
        is_padded = layout == "physnet" or (layout is None and len(data.molecules) > 1)
        with atomic_path(path) as temporary, temporary.open("wb") as archive:
            (npz.write_physnet if is_padded else npz.write_sgdml)(archive, data)
    else:
        opener = _OPENERS.get(suffix, open)
        with atomic_path(path) as temporary, opener(temporary, "wt", encoding="utf-8") as file:
            (write_msa if layout or suffix == ".inp" else write_xyz)(file, data)


def _read_foreign(path: Path, options: ReadOptions) -> Dataset:
    suffix = path.suffix.lower()
    try:
        if suffix in (".npz", ".traj", ".db"):
            data, stated = (npz.read_npz if suffix == ".npz" else read_ase)(path, options)
        elif ".tar" in map(str.lower, path.suffixes[-2:]):
            with tarfile.open(path) as archive:
                members = filter(
                    None, (archive.extractfile(member) for member in archive if member.isfile())
                )
                parts = [
                    _read_text(io.TextIOWrapper(member, "utf-8-sig", "replace"), options)
                    for member in members
                ]
            data, stated = (
                Dataset.concatenate([part for part, _ in parts]),
                set.intersection(*(units for _, units in parts)),
            )
        else:
            with _opened(path) as file:
                data, stated = _read_text(file, options)
        checks.check_geometries(data, "length" in stated)
        check_balance(data)
        if "energy" not in stated:
            checks.check_magnitudes(data)
        checks.check_labels(data, "energy" in stated)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot be read ({error}).") from error
    return data


def _opened(path: Path) -> TextIO:
    return _OPENERS.get(path.suffix.lower(), open)(
        path, "rt", encoding="utf-8-sig", errors="replace"
    )


def _read_text(file: TextIO, options: ReadOptions) -> tuple[Dataset, set[str]]:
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
    data = parse(text).dataset(options.charge, options.multiplicity)
    return data if options.labels else _without_labels(data), {"energy", "length"}


def _read_folder(folder: Path, options: ReadOptions) -> Dataset:
    """Read the programs' outputs in and below it; if there are none, its data files."""
    files = sorted(
        (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")),
        key=lambda path: [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))
        ],
    )
    parsers = {}
    for path in files:
        with _opened(path) as file:
            parsers[path] = programs.parser_for(file.read(programs.HEAD))
    # An .engrad file repeats ORCA's output, and xtb's gradient file; a gradient file, Turbomole's.
    for better, worse in (
        (programs.orca.read_output, programs.orca.read_engrad),
        (programs.orca.read_engrad, programs.turbomole.read_gradient),
        (programs.turbomole.read_gradient, programs.turbomole.read_output),
    ):
        places = {path.parent for path, parse in parsers.items() if parse is better}
        parsers = {
            path: parse
            for path, parse in parsers.items()
            if parse is not worse or path.parent not in places
        }
    chosen = [path for path, parse in parsers.items() if parse] or [
        path for path in files if {*_XYZ, ".npz", ".traj"} & set(map(str.lower, path.suffixes[-2:]))
    ]
    if not chosen:
        raise InputError(f"{folder}: is a folder with no outputs or data files that can be read.")
    # An empty or cut-off output names no program, but is named like those that do.
    endings = {path.suffix for path in chosen} - {""}
    parts, faults = (
        [],
        [
            f"{path}: is empty."
            for path in files
            if path.suffix in endings and not path.stat().st_size
        ],
    )
    for path in chosen:
        try:
            parts.append(
                _read_foreign(path, options).with_columns(source=str(path.relative_to(folder)))
            )
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError(
            f"{len(faults)} file(s) in {folder} cannot be used. Run them again or move them away.\n"
            + "\n".join(faults[:20])
        )
    return Dataset.concatenate(parts)


def _read_hdf5(path: Path, options: ReadOptions) -> Dataset:
    from pes_data import container, dataset_record

    with container.open_record(path) as record:
        charge, multiplicity = options.charge, options.multiplicity
        if options != ReadOptions(charge=charge, multiplicity=multiplicity, labels=options.labels):
            raise InputError("is in Å and eV already; unit and key options apply to text files.")
        data = dataset_record.from_record(record)
        checks.check_geometries(data, length_unit_stated=True)
        molecules = tuple(_in_state(molecule, charge, multiplicity) for molecule in data.molecules)
    data = replace(data, molecules=molecules)
    return data if options.labels else _without_labels(data)


def _without_labels(data: Dataset) -> Dataset:
    absent: dict[str, Any] = {
        name: np.full_like(getattr(data, name), np.nan)
        for name in ("energies", "atom_forces", "dipoles")
    }
    return replace(data, level=None, **absent)


def _in_state(molecule: Molecule, charge: int | None, multiplicity: int | None) -> Molecule:
    if charge is None or charge == molecule.charge:
        charge, multiplicity = molecule.charge, multiplicity or molecule.multiplicity
    return Molecule(molecule.numbers, molecule.masses, charge, multiplicity)
