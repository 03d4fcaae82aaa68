"""pes dmc."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pes_cli.console import progress_bars, show
from pes_cli.options import (
    GeometryFile,
    GeometryOptions,
    Json,
    ReportFile,
    Seed,
    SurfaceName,
    Threads,
    check_outputs,
    use_threads,
)


@dataclass(frozen=True)
class DiffusionOptions:
    walkers: Annotated[int | None, Option(help="Population.  [default: 10000 or more]")] = None
    steps: Annotated[int | None, Option(help="Equilibration included.  [default: enough]")] = None
    dt: Annotated[
        float | None,
        Option(help="Time step in atomic units.  [default: bias well below the error]"),
    ] = None
    weighting: Annotated[str, Option(help="discrete or continuous.")] = "discrete"
    descendant_steps: Annotated[
        int | None, Option(help="Steps over which descendants are counted, for |ψ|².")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Return the arguments of `pes_dmc.diffuse`."""
        from pes_data.errors import require_positive
        from pes_data.units import ATOMIC_TIME

        require_positive(dt=self.dt)
        return {**vars(self), "dt": self.dt and self.dt * ATOMIC_TIME}


def dmc(
    name: SurfaceName,
    file: GeometryFile,
    *,
    diffusion: DiffusionOptions,
    histogram: Annotated[
        list[str] | None,
        Option(help="A bond 0,1, angle 1,0,2, dihedral, or difference 0,2-1,2. Repeatable."),
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(help="Save the run here as it goes, and resume it if it exists.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
    geometry: GeometryOptions,
) -> None:
    """The anharmonic zero-point energy, by diffusion Monte Carlo.

    A hole in the surface stops the run; its geometries are written to holes.extxyz.
    """
    from pes_cli.views import dmc as view
    from pes_core.coordinates import Coordinate
    from pes_dmc import diffuse

    check_outputs([checkpoint, report], [name, file])
    use_threads(threads)
    surface, positions = geometry.bind(name, file)
    coordinates = [Coordinate.parse(text, len(positions)) for text in histogram or ()]
    with progress_bars() as progress:
        state = diffuse(
            surface,
            positions,
            **diffusion.keywords(),
            seed=seed,
            checkpoint=checkpoint,
            progress=progress,
        )
    result = view.keys(state) | {"histograms": view.averages(state, coordinates)}
    show(result, as_json, view.table(result), view.averages_table(result["histograms"]))
    if report:
        from pes_cli.report import Report

        page = Report(
            f"Zero-point energy of {surface.molecule.formula} on {name}", view.headline(result)
        )
        page.table(view.table(result))
        view.plot(page, state, coordinates)
        page.write(report)
