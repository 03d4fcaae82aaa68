"""pes-hat profile and saddle: the barrier of one system when all its atoms move."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pes_cli.checking import Check, advise, level_to_check
from pes_cli.commands.md import DynamicsOptions
from pes_cli.console import progress_bars, show
from pes_cli.options import Json, SurfaceName, Threads, check_outputs, use_threads
from pes_hat.systems import REMEDY, One, Stiffness, Systems, read_system


def profile(
    name: SurfaceName,
    path: Systems,
    *,
    system: One = None,
    windows: Annotated[
        int, Option(min=3, max=500, help="Evenly spaced in q, and run in one batch.")
    ] = 25,
    reach: Annotated[
        float, Option(min=0.1, max=10, help="The windows span −reach to reach, in Å.")
    ] = 1.2,
    stiffness: Stiffness = 15.0,
    check: Check = "auto",
    options: DynamicsOptions,
) -> None:
    """The free energy along the transfer, by umbrella sampling."""
    import numpy as np

    from pes_core import load
    from pes_peptide import corrected_profile, free_energy_profile

    check_outputs([options.report], [name, path])
    settings = options.prepared(windows)
    key, one = read_system(path, system)
    potential = load(name).in_float32()
    level = level_to_check(check, potential)
    surface = potential.surface(one.molecule, one.start)
    with progress_bars() as progress:
        centres = np.linspace(-reach, reach, windows)
        found = free_energy_profile(
            surface, one.start, one.atoms, centres, stiffness, settings, progress
        )
        curve = {
            "coordinate_a": found.coordinate,
            "free_energy_ev": found.free_energy,
            "free_energy_error_ev": found.error,
        }
        if level:
            truth = level.surface(one.molecule, one.start)
            corrected = corrected_profile(found, surface, truth, one.atoms, progress)
            curve["correction_ev"] = corrected.correction
            advise(corrected.largest_miss, REMEDY)
    rows = [("q / Å", "free energy / eV", *["correction to the level / eV"] * bool(level))]
    rows += [
        (f"{q:.2f}", f"{f:.3f} ± {e:.3f}", *(f"{shift:+.2f}" for shift in shifts))
        for q, f, e, *shifts in zip(*curve.values())
    ]
    facts = {
        "system": key,
        "least_overlap": found.overlap,
        "outside_share": found.run.outside_share,
        "doubtful_share": found.run.doubtful_share,
    }
    show(
        facts | {k: v.tolist() for k, v in curve.items()},
        options.as_json,
        rows,
        [(k.replace("_", " "), v) for k, v in facts.items()],
    )
    if options.report:
        from pes_cli.report import Report

        page = Report(f"Free energy of {key}")
        with page.plots(1, "Error bars cover the sampling, not the surface.") as (axis,):
            axis.errorbar(found.coordinate, found.free_energy, found.error, fmt="o-", capsize=2)
            if level:
                label = "corrected to first order"
                axis.plot(found.coordinate, corrected.free_energy, "--", label=label)
                axis.legend()
            axis.set(xlabel="r(D–H) − r(H–A) / Å", ylabel="free energy / eV")
        page.table(rows, header=True)
        page.write(options.report)


def saddle(
    name: SurfaceName,
    path: Systems,
    *,
    system: One = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="For the reactant, saddle and product.")
    ] = None,
    check: Check = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """The true barrier: a saddle point, and the minima on either side."""
    from pes_core import load
    from pes_data import Dataset, write
    from pes_peptide import true_barrier

    check_outputs([output], [name, path])
    use_threads(threads)
    key, one = read_system(path, system)
    potential = load(name)
    level = level_to_check(check, potential)
    with progress_bars() as progress:
        found = true_barrier(potential.surface(one.molecule, one.start), one, progress)
    if output:
        write(output, Dataset.from_arrays(one.molecule, found.geometries))
    left, right = found.heights
    frequency = float(found.saddle.modes.wavenumbers[0])
    result = {
        "system": key,
        "left_barrier_ev": left,
        "right_barrier_ev": right,
        "imaginary_frequency_cm1": frequency,
    }
    rows = [
        ("left barrier / eV", f"{left:.3f}"),
        ("right barrier / eV", f"{right:.3f}"),
        ("imaginary frequency / cm⁻¹", f"{frequency:.0f}"),
    ]
    if level:
        checked = found.checked_on(level.surface(one.molecule, one.start))
        result["checked_barriers_ev"] = list(checked.heights)
        heights = ", ".join(f"{height:.3f}" for height in checked.heights)
        rows.append(("the level's, at these points / eV", heights))
        advise(checked.largest_miss, REMEDY)
    show(result, as_json, rows)
