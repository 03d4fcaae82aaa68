"""pes instanton, pes path."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from pes_cli.console import note, progress_bars, show
from pes_cli.options import (
    Device,
    GeometryFile,
    GeometryOptions,
    Json,
    Output,
    ReportFile,
    SurfaceName,
    Threads,
    check_outputs,
    use_device,
    use_threads,
)


@dataclass(frozen=True)
class InstantonOptions:
    well: Annotated[
        list[Path] | None,
        Option(help="The other well; repeat for each rearrangement.  [default: found by symmetry]"),
    ] = None
    temperature: Annotated[float | None, Option(help="K.  [default: lowered until converged]")] = (
        None
    )
    beads: Annotated[int | None, Option(help="[default: extrapolated to infinitely many]")] = None


def instanton(
    name: SurfaceName,
    file: GeometryFile,
    *,
    settings: InstantonOptions,
    action_from: Annotated[
        str | None, Option(metavar="SURFACE", help="Correct the action along the path with this.")
    ] = None,
    fit_error: Annotated[
        bool, Option("--fit-error", help="Add the error of a committee or a kernel model.")
    ] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the beads here.")] = None,
    threads: Threads = None,
    device: Device = "auto",
    as_json: Json = False,
    report: ReportFile = None,
    geometry: GeometryOptions,
) -> None:
    """The ground-state tunnelling splitting, from one minimum."""
    from pes_cli.views import instanton as view
    from pes_core import load
    from pes_core.uncertainty import uncertainty_of
    from pes_data import Dataset, write
    from pes_data.io import check_output
    from pes_instanton import splitting_sensitivity, tunnelling_splitting
    from pes_sample import local_workers

    if output:
        check_output(output)
    check_outputs([output, report], [name, file, action_from or "", *(settings.well or ())])
    use_threads(threads)
    use_device(device)
    with progress_bars() as progress, local_workers() as workers:
        surface, positions = geometry.bind(name, file, workers)
        model = uncertainty_of(load(name)) if fit_error else None
        found = tunnelling_splitting(
            surface,
            positions,
            [geometry.read_like(path, surface.molecule) for path in settings.well or ()],
            temperature=settings.temperature,
            beads=settings.beads,
            action_from=geometry.bind(action_from, file, workers)[0] if action_from else None,
            progress=progress,
        )
        result = view.keys(found)
        if model:
            covariance = model.covariance(surface.molecule, positions)
            variance = covariance.variance(splitting_sensitivity(surface, found))
            result["fit_error_cm1"] = error = result["splitting_cm1"] * variance**0.5
            result["splitting_error_cm1"] = math.hypot(error, result["convergence_error_cm1"])
    show(result, as_json, view.table(result), view.rearrangements(result))
    if output:
        kink = found.rearrangements[0].kink
        write(
            output,
            Dataset.from_arrays(
                surface.molecule, kink.positions, kink.energies + found.minimum.energy
            ),
        )
    if report:
        from pes_cli.report import Report

        page = Report(f"Tunnelling in {surface.molecule.formula} on {name}", view.headline(result))
        page.table(view.table(result))
        view.plot(page, found)
        page.write(report)


def path(
    name: SurfaceName,
    file: GeometryFile,
    output: Output,
    *,
    to: Annotated[
        Path | None, Option(help="A second minimum. GEOMETRY is then the first, not a saddle.")
    ] = None,
    max_length: Annotated[float, Option(help="Of each side, in √u Å.")] = 6.0,
    threads: Threads = None,
    device: Device = "auto",
    as_json: Json = False,
    report: ReportFile = None,
    geometry: GeometryOptions,
) -> None:
    """The minimum-energy path down both sides of the saddle near GEOMETRY."""
    from pes_cli.views import paths as view
    from pes_core.paths import minimum_energy_path, saddle_between
    from pes_data import Dataset, write
    from pes_data.io import check_output
    from pes_sample import local_workers

    check_output(output)
    check_outputs([output, report], [name, file, to or ""])
    use_threads(threads)
    use_device(device)
    with progress_bars() as progress, local_workers() as workers:
        surface, start = geometry.bind(name, file, workers)
        if to:
            end = geometry.read_like(to, surface.molecule)
            start = saddle_between(surface, start, end, progress).positions
        found = minimum_energy_path(surface, start, max_length, progress)
    frames = Dataset.from_arrays(surface.molecule, found.positions, found.energies)
    write(output, frames.with_columns(arc=found.arc))
    if not all(found.reaches_minimum):
        note("The path was cut off before a minimum: fragments part, or --max-length is too short.")
    result = view.keys(found)
    show(result, as_json, view.table(result))
    if report:
        from pes_cli.report import Report

        page = Report(f"Minimum-energy path of {surface.molecule.formula} on {name}")
        page.table(view.table(result))
        view.plot_profile(page, surface.molecule, found.arc, found.positions, found.energies)
        page.write(report)
