"""pes convert, pes info."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pes_cli.console import show
from pes_cli.options import DataFiles, DataOptions, Json, Output, check_outputs

if TYPE_CHECKING:
    from pes_data import Dataset


def convert(
    files: DataFiles,
    output: Output,
    *,
    layout: Annotated[str | None, Option(help="msa, sgdml or physnet.")] = None,
    as_json: Json = False,
    source: DataOptions,
) -> None:
    """Join data files or programs' outputs into one.

    The output's name chooses its format: .h5, .extxyz (.gz, .bz2, .xz), .npz, .inp (MSA), or a .csv
    or .parquet table of energies and columns.
    """
    from pes_data import write
    from pes_data.io import check_output

    layout = layout and layout.lower()
    check_output(output, layout)
    check_outputs([output], [*files])
    data = source.read(files)
    write(output, data, layout)
    _show_plainly(_describe(data), as_json)


def info(
    file: Annotated[Path, Argument(metavar="FILE", help="A data set or a model.")],
    *,
    as_json: Json = False,
    source: DataOptions,
) -> None:
    """Describe a data set or a model."""
    from pes_data.npz import holds_model

    if holds_model(file) or ("," in file.name and not file.exists()):
        from pes_core import load

        _show_plainly(load(str(file)).describe(), as_json)
        return
    if file.suffix.lower() in (".h5", ".hdf5"):
        from pes_core.loading import from_record
        from pes_data.container import open_record
        from pes_data.dataset_record import KIND

        with open_record(file) as record:
            model = None if record.kind == KIND else from_record(record)
        if model:
            about = {"kind": record.kind, "format_version": record.version}
            _show_plainly(about | model.describe(), as_json)
            return
    _show_plainly(_describe(source.read([file])), as_json)


def _describe(data: "Dataset") -> dict[str, Any]:
    from pes_data.state import State

    energies = data.energies[data.has_energy]
    counts: Counter[str] = Counter()
    for index, count in Counter(data.molecule_index.tolist()).items():
        counts[str(data.molecules[index])] += count
    return {
        "frames": len(data),
        "molecules": dict(counts),
        "state_assumed": any(molecule.state == State() for molecule in data.molecules),
        "level": data.level,
        "frames_with_energy": len(energies),
        "frames_with_forces": int(data.has_forces.sum()),
        "frames_with_dipole": int(data.has_dipole.sum()),
        "lowest_energy_ev": float(energies.min()) if len(energies) else None,
        "highest_energy_ev": float(energies.max()) if len(energies) else None,
        "columns": [*data.columns, *data.atom_columns],
    }


def _show_plainly(result: dict[str, Any], as_json: bool) -> None:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            value = [f"{key}: {text(item)}" for key, item in value.items()]
        if isinstance(value, list):
            return ", ".join(map(text, value[:12])) + (", ..." if len(value) > 12 else "") or "-"
        return "-" if value is None else str(value)

    names = (key.replace("_ev", " / eV").replace("_", " ") for key in result)
    show(result, as_json, list(zip(names, map(text, result.values()))))
