"""pes-hat profile and saddle: the barrier of one system when all its atoms move."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pes_cli.commands.md import DynamicsOptions
from pes_cli.console import progress_bars, show
from pes_cli.options import Json, SurfaceName, Threads, check_outputs, use_threads
from pes_hat.systems import Check, One, Stiffness, Systems, advise, level_to_check, read_systems

_CHECKED_IN_A_WINDOW = 10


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
    from pes_sample.spot_check import spot_check
    from pes_sample.umbrella import free_energy_profile

    check_outputs([options.report], [name, path])
    settings, ((key, one),) = (
        options.prepared(windows),
        read_systems(path, [system] if system else None, 1).items(),
    )
    potential = load(name).in_float32()
    level, surface = level_to_check(check, potential), potential.surface(one.molecule, one.start)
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
            late = found.run.positions[len(found.run.positions) // 3 :]
            truth = level.surface(one.molecule, one.start)
            misses = spot_check(surface, truth, late, _CHECKED_IN_A_WINDOW, progress).along(
                one.atoms, found.coordinate
            )
            curve["correction_ev"] = misses - misses[np.argmin(found.free_energy)]
            advise(float(np.ptp(misses)))
    rows = [("q / Å", "free energy / eV", *["correction to the level / eV"] * bool(level))]
    rows += [
        (f"{q:.2f}", f"{f:.3f} ± {e:.3f}", *(f"{shift:+.2f}" for shift in shifts))
        for q, f, e, *shifts in zip(*curve.values())
    ]
    facts = {
        "system": key,
        "least_overlap": found.overlap,
        "outside_share": float(found.run.outside.mean()),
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
                corrected = found.free_energy + curve["correction_ev"]
                axis.plot(found.coordinate, corrected, "--", label="corrected to first order")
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
    import numpy as np

    from pes_core import load
    from pes_data import Dataset, write
    from pes_sample.hat.barriers import true_barrier

    check_outputs([output], [name, path])
    use_threads(threads)
    ((key, one),) = read_systems(path, [system] if system else None, 1).items()
    level = level_to_check(check, potential := load(name))
    with progress_bars() as progress:
        found = true_barrier(potential.surface(one.molecule, one.start), one, progress)
    points = [point.positions for point in (found.reactant, found.saddle, found.product)]
    if output:
        write(output, Dataset.from_arrays(one.molecule, points))
    (left, right), frequency = found.heights, float(found.saddle.modes.wavenumbers[0])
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
        before, top, after = level.surface(one.molecule, one.start).energy(np.array(points))
        result["checked_barriers_ev"] = [float(top - before), float(top - after)]
        rows.append(("the level's, at these points / eV", f"{top - before:.3f}, {top - after:.3f}"))
        advise(max(abs(top - before - left), abs(top - after - right)))
    show(result, as_json, rows)
