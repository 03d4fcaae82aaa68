"""Reading and writing data sets; the file's name chooses the format."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pes_data import checks
from pes_data.atomic import atomic_path, require_writable
from pes_data.dataset import Dataset, Frame
from pes_data.errors import InputError
from pes_data.molecule import Molecule
from pes_data.xyz_reader import ReadOptions, read_xyz
from pes_data.xyz_writer import write_xyz

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HDF5 = (".h5", ".hdf5")
_XYZ = (".xyz", ".extxyz")
_TABLES = (".csv", ".parquet")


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
    """Read an HDF5, xyz or extxyz file (the last two also as .gz, .bz2 or .xz) into Å and eV.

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
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder' if path.is_dir() else 'no such file'}.")
    data = _read_hdf5(path, options) if path.suffix.lower() in _HDF5 else _read_text(path, options)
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


def check_output(path: str | Path) -> None:
    """Refuse a name that `write` would refuse, before any work is done."""
    path = Path(path)
    suffix = path.suffix.lower()
    inner = path.with_suffix("").suffix.lower() if suffix in _OPENERS else suffix
    if inner not in _XYZ and suffix not in _HDF5 + _TABLES:
        raise InputError(
            f"{path}: unknown format. Use .h5, .extxyz or .xyz (optionally .gz, .bz2 or .xz), "
            "or .csv or .parquet for a table without geometries."
        )
    require_writable(path)


def write(path: str | Path, data: Dataset | Frame) -> None:
    """Write atomically, in Å and eV. CSV and Parquet hold `Dataset.table`, with no geometries."""
    check_output(path)
    data = Dataset.from_frames([data]) if isinstance(data, Frame) else data
    suffix = Path(path).suffix.lower()
    if suffix in _HDF5:
        from pes_data import container, dataset_record

        container.write_record(path, dataset_record.to_record(data))
    elif suffix in _TABLES:
        from pes_data.tables import write_table

        write_table(path, data.table())
    else:
        opener = _OPENERS.get(suffix, open)
        with atomic_path(path) as temporary, opener(temporary, "wt", encoding="utf-8") as file:
            write_xyz(file, data)


def _read_text(path: Path, options: ReadOptions) -> Dataset:
    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            data, stated = read_xyz(file, options)
        checks.check_geometries(data, "length" in stated)
        checks.check_labels(data, "energy" in stated)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be read ({error}).") from error
    return data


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
    if options.labels:
        return data
    absent: dict[str, Any] = {
        name: np.full_like(getattr(data, name), np.nan)
        for name in ("energies", "atom_forces", "dipoles")
    }
    return replace(data, level=None, **absent)


def _in_state(molecule: Molecule, charge: int | None, multiplicity: int | None) -> Molecule:
    if charge is None or charge == molecule.charge:
        charge, multiplicity = molecule.charge, multiplicity or molecule.multiplicity
    return Molecule(molecule.numbers, molecule.masses, charge, multiplicity)
