"""pes opt, pes freq."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pes_cli.console import caution, note, progress_bars, show
from pes_cli.options import (
    GeometryFile,
    GeometryOptions,
    Json,
    Output,
    ReportFile,
    SurfaceName,
    Threads,
    check_outputs,
    use_threads,
)

if TYPE_CHECKING:
    from pes_core import StationaryPoint


def opt(
    name: SurfaceName,
    file: GeometryFile,
    output: Output,
    *,
    saddle: Annotated[bool, Option("--saddle", help="Find a first-order saddle.")] = False,
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
    geometry: GeometryOptions,
) -> None:
    """Find the nearest minimum or saddle, and confirm it by its frequencies.

    A saddle is followed down both sides, to say what it joins.
    """
    from pes_cli.views import joins
    from pes_core import find_minimum, find_saddle
    from pes_core.fragments import changed_bonds
    from pes_data import Frame, write
    from pes_data.io import check_output

    check_output(output)
    check_outputs([output, report], [name, file])
    use_threads(threads)
    surface, positions = geometry.bind(name, file)
    with progress_bars() as progress:
        point = (find_saddle if saddle else find_minimum)(surface, positions, progress=progress)
        write(output, Frame(surface.molecule, point.positions, point.energy))
        if not saddle and (changes := changed_bonds(surface.molecule, positions, point.positions)):
            caution(f"The minimum has other bonds than the start: {changes}.")
        joined = joins.keys(surface, point, progress) if saddle else None
    _show(point, as_json, report, joined)


def freq(
    name: SurfaceName,
    file: GeometryFile,
    *,
    as_given: Annotated[
        bool, Option("--as-given", help="Use the geometry as it is, even if it is not stationary.")
    ] = False,
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
    geometry: GeometryOptions,
) -> None:
    """Harmonic frequencies at a stationary point; imaginary ones are negative.

    A geometry within 0.05 Å of a stationary point is first moved onto it.
    """
    import numpy as np

    from pes_core.stationary import describe, polish

    check_outputs([report], [name, file])
    use_threads(threads)
    surface, positions = geometry.bind(name, file)
    point = (describe if as_given else polish)(surface, positions)
    moved = np.linalg.norm(point.positions - positions, axis=1).max()
    if moved > 1e-3:
        note(f"Moved atoms by up to {moved:.3f} Å to reach the stationary point.")
    _show(point, as_json, report)


def _show(
    point: "StationaryPoint",
    as_json: bool,
    report: Path | None,
    joined: dict[str, Any] | None = None,
) -> None:
    from pes_data.units import WAVENUMBER

    modes = point.modes
    result: dict[str, Any] = {
        "energy_ev": point.energy,
        "max_force_ev_per_a": point.max_force,
        "imaginary_frequencies": point.index,
        "frequencies_cm1": modes.wavenumbers.tolist(),
        "harmonic_zpe_cm1": modes.zero_point_energy / WAVENUMBER,
    }
    rows = [
        ("molecule", modes.molecule),
        ("energy", f"{point.energy:.8f} eV"),
        ("largest force", f"{point.max_force:.1e} eV/Å"),
        (
            "frequencies / cm⁻¹",
            " ".join(f"{abs(w):.1f}{'i' * int(w < 0)}" for w in modes.wavenumbers),
        ),
        ("harmonic zero-point energy", f"{result['harmonic_zpe_cm1']:.1f} cm⁻¹"),
    ]
    if joined:
        result["joins"] = joined
        rows.append(("joins", joined["text"]))
    show(result, as_json, rows)
    if report:
        from pes_cli.report import Report

        page = Report(f"Harmonic analysis of {modes.molecule.formula}")
        page.table(rows)
        with page.plots(1, "Harmonic frequencies; imaginary ones are negative.") as (axis,):
            axis.vlines(modes.wavenumbers, 0, 1)
            axis.set(xlabel="frequency / cm⁻¹", yticks=[])
        page.section("Geometry", "In Å.")
        page.table(
            [
                (s, *(f"{x:.6f}" for x in atom))
                for s, atom in zip(modes.molecule.symbols, point.positions)
            ]
        )
        page.write(report)
