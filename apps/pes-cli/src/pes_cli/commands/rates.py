"""pes rates."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pes_cli.console import note, progress_bars, show
from pes_cli.options import (
    GeometryOptions,
    Json,
    ReportFile,
    SurfaceName,
    Threads,
    check_outputs,
    numbers,
    use_threads,
)

if TYPE_CHECKING:
    from pes_core import Progress, Surface
    from pes_data import FloatArray
    from pes_rates import Rates

SaddleFile = Annotated[Path, Argument(metavar="SADDLE", help="A geometry at or near the saddle.")]


@dataclass(frozen=True)
class RateOptions:
    temperatures: Annotated[str, Option(help="K, between commas.")] = (
        "200,250,300,400,500,700,1000,1500,2000"
    )
    reactants: Annotated[
        str | None,
        Option(help="Which side reacts: formulas such as H2+CH3, or a geometry.  [default: found]"),
    ] = None
    products: Annotated[Path | None, Option(help="A geometry, in place of the path's end.")] = None
    symmetry_number: Annotated[
        float | None, Option(help="Equivalent saddles, forward.  [default: counted]")
    ] = None
    electronic_level: Annotated[
        list[str] | None,
        Option(metavar="G,CM1", help="A level of the reactants: 4,0 and 2,882 for Cl. Repeatable."),
    ] = None
    coordinate: Annotated[
        list[str] | None,
        Option(
            help="An internal coordinate: 0,1 or 1,0,2 or 1,0,2,3. Repeatable.  [default: found]"
        ),
    ] = None
    cartesian: Annotated[
        bool, Option("--cartesian", help="Cartesian frequencies, which are often far too soft.")
    ] = False

    @property
    def files(self) -> list[Path | str]:
        return [self.reactants or "", self.products or ""]

    def heat(self) -> "FloatArray":
        from pes_core.partition import checked_temperatures

        return checked_temperatures(numbers("--temperatures", self.temperatures))

    def rates(
        self,
        surface: "Surface",
        start: "FloatArray",
        geometry: GeometryOptions,
        progress: "Progress",
        like: "Rates | None" = None,
    ) -> "Rates":
        """`like` gives the direction, from a similar surface or another isotopologue."""
        from pes_core.coordinates import Coordinate
        from pes_data import InputError
        from pes_data.units import WAVENUMBER
        from pes_rates import find_reaction, rate_constants

        temperatures, molecule = self.heat(), surface.molecule
        levels = [numbers("--electronic-level", text) for text in self.electronic_level or ()]
        if any(len(level) != 2 or level[0] <= 0 or level[1] < 0 for level in levels):
            raise InputError("Write --electronic-level DEGENERACY,ENERGY, with the energy in cm⁻¹.")
        chosen = [Coordinate.parse(text, len(start)) for text in self.coordinate or ()]
        if any(q.minus or len(q.atoms) < 2 for q in chosen) or (chosen and self.cartesian):
            raise InputError("--coordinate takes bonds, angles and dihedrals, without --cartesian.")
        reactants: Any = self.reactants
        if like is not None:
            reactants = like.reaction.sides[0].positions
        elif reactants and Path(reactants).is_file():
            reactants = geometry.read_like(Path(reactants), molecule)
        reaction = find_reaction(
            surface,
            start,
            reactants=reactants,
            products=geometry.read_like(self.products, molecule) if self.products else None,
            symmetry_number=self.symmetry_number,
            electronic_levels=[(g, energy * WAVENUMBER) for g, energy in levels],
            progress=progress,
        )
        coordinates = None if self.cartesian else [q.atoms for q in chosen]
        return rate_constants(reaction, temperatures, coordinates=coordinates, progress=progress)


def rates(
    name: SurfaceName,
    file: SaddleFile,
    *,
    settings: RateOptions,
    instanton: Annotated[
        bool, Option("--instanton", help="Add instanton rates below the crossover temperature.")
    ] = False,
    kie: Annotated[
        list[str] | None,
        Option(metavar="ATOM=ISOTOPE,...", help="An isotopologue to compare with. Repeatable."),
    ] = None,
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
    geometry: GeometryOptions,
) -> None:
    """Rate constants by variational transition state theory with tunnelling, from one saddle."""
    from dataclasses import replace

    from pes_cli.views import rates as view
    from pes_instanton import instanton_rates
    from pes_sample import local_workers

    check_outputs([report], [name, file, *settings.files])
    use_threads(threads)
    with progress_bars() as progress, local_workers() as workers:
        heavier = {
            text: replace(geometry, isotope=[*(geometry.isotope or ()), *text.split(",")]).bind(
                name, file, workers
            )[0]
            for text in kie or ()
        }
        found = settings.rates(*geometry.bind(name, file, workers), geometry, progress)
        result, reaction = view.keys(found), found.reaction
        if instanton:
            result |= view.instanton_keys(
                found, instanton_rates(reaction, found.temperatures, progress)
            )
        # Substitution may change the count of equivalent saddles.
        counted = replace(settings, symmetry_number=None)
        others = {
            text: counted.rates(surface, reaction.saddle.positions, geometry, progress, found)
            for text, surface in heavier.items()
        }
    result["isotope_effects"] = view.isotope_effects(found, others)
    if warning := view.imaginary_warning(result):
        note(warning)
    show(result, as_json, *view.tables(result))
    if report:
        from pes_cli.report import Report

        page = Report(f"{reaction.name} on {name}", view.headline(result))
        view.fill(page, result, {name: found})
        page.write(report)
