"""pes-hat steer, profile and saddle: reactions of the test systems on a surface."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pes_cli.commands.md import DynamicsOptions
from pes_cli.console import note, progress_bars, show
from pes_cli.options import Json, SurfaceName, Threads, check_outputs, use_threads

if TYPE_CHECKING:
    from pes_sample.hat.systems import Transfer

Systems = Annotated[
    Path, Argument(metavar="SYSTEMS", help="A folder of pes-hat, or a file of its frames.")
]
Chosen = Annotated[list[str] | None, Option("--system", help="Such as test3. Repeatable.")]
One = Annotated[str | None, Option("--system", help="Such as test3.  [default: the first]")]
Stiffness = Annotated[float, Option(help="Of the restraint on r(D-H) − r(H-A), in eV/Å².")]


def read_systems(path: Path, names: list[str] | None, count: int) -> "dict[str, Transfer]":
    from pes_data import InputError, read
    from pes_sample.hat.systems import Transfer

    starts = (
        f
        for f in read(path / "test.h5" if path.is_dir() else path, labels=False)
        if not f.columns.get("image") and f.columns.get("state") not in ("mid", "end")
    )
    found = {str(frame.columns.get("system", number)): frame for number, frame in enumerate(starts)}
    if (unknown := [name for name in names or () if name not in found]) or not found:
        raise InputError(
            f"{path} has no system {unknown[0] if unknown else 'at its start'}; it has "
            f"{', '.join(list(found)[:8])}."
        )
    return {name: Transfer.of(found[name]) for name in names or list(found)[:count]}


def steer(
    name: SurfaceName,
    path: Systems,
    *,
    system: Chosen = None,
    systems: Annotated[int, Option(min=1, help="Without --system, take the first so many.")] = 5,
    replicas: Annotated[int, Option(help="Of each system, run in one batch.")] = 5,
    stiffness: Stiffness = 5.0,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for the trajectories.")
    ] = None,
    options: DynamicsOptions,
) -> None:
    """Pull the hydrogen from donor to acceptor, and count transfers. Stiffness 0 is free
    dynamics."""
    from pes_cli.views import md
    from pes_core import load
    from pes_data import PesError, write
    from pes_sample.replicas import Steering, run_dynamics

    check_outputs([options.report], [name, path])
    settings, potential = options.prepared(replicas), load(name).in_float32()
    runs, results = {}, dict[str, dict[str, Any]]()
    with progress_bars() as progress:
        for key, one in read_systems(path, system, systems).items():
            try:
                runs[key] = run_dynamics(
                    potential.surface(one.molecule, one.start),
                    one.start,
                    settings,
                    Steering(one.atoms, stiffness),
                    progress,
                )
            except PesError as failure:
                note(f"{key} failed: {failure}")
                results[key] = {"failure": str(failure)}
                continue
            results[key] = {"atoms": len(one.start), **md.keys(runs[key])}
            if output:
                write(
                    output / (re.sub(r"\W", "_", key) + ".h5"),
                    runs[key].frames().with_columns(system=key),
                )
    if not runs:
        raise PesError("Every system failed.")
    shares = [results[key].get("transfers", 0) / replicas for key in results]
    rate = sum(shares) / len(shares)
    # Replicas of one system are alike, so the systems are the independent trials.
    error = (
        (sum((share - rate) ** 2 for share in shares) / (len(shares) * (len(shares) - 1))) ** 0.5
        if len(set(shares)) > 1
        else None
    )
    rows: list[Any] = [("system", "atoms", "transfers", "intact", "temperature / K", "outside")]
    rows += [
        (
            key,
            r["atoms"],
            f"{r['transfers']} of {replicas}",
            r["intact"],
            f"{r['temperature_k']:.0f}",
            f"{r['outside_share']:.0%}",
        )
        for key, r in results.items()
        if key in runs
    ]
    total = [
        ("success rate", f"{rate:.2f}" + ("" if error is None else f" ± {error:.2f}")),
        ("failed systems", len(results) - len(runs)),
    ]
    show(
        {"success_rate": rate, "success_rate_error": error, "systems": results},
        options.as_json,
        rows,
        total,
    )
    if options.report:
        md.report(runs, rows).write(options.report)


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
    options: DynamicsOptions,
) -> None:
    """The free energy along the transfer, by umbrella sampling."""
    import numpy as np

    from pes_core import load
    from pes_sample.umbrella import free_energy_profile

    check_outputs([options.report], [name, path])
    settings, ((key, one),) = (
        options.prepared(windows),
        read_systems(path, [system] if system else None, 1).items(),
    )
    with progress_bars() as progress:
        found = free_energy_profile(
            load(name).in_float32().surface(one.molecule, one.start),
            one.start,
            one.atoms,
            np.linspace(-reach, reach, windows),
            stiffness,
            settings,
            progress,
        )
    curve = {
        "coordinate_a": found.coordinate,
        "free_energy_ev": found.free_energy,
        "free_energy_error_ev": found.error,
    }
    rows = [
        ("q / Å", "free energy / eV"),
        *((f"{q:.2f}", f"{f:.3f} ± {e:.3f}") for q, f, e in zip(*curve.values())),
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
            axis.errorbar(*curve.values(), fmt="o-", capsize=2)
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
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """The true barrier: a saddle point, and the minima on either side."""
    from pes_core import load
    from pes_data import Dataset, write
    from pes_sample.hat.barriers import true_barrier

    check_outputs([output], [name, path])
    use_threads(threads)
    ((key, one),) = read_systems(path, [system] if system else None, 1).items()
    with progress_bars() as progress:
        found = true_barrier(load(name).surface(one.molecule, one.start), one, progress)
    if output:
        write(
            output,
            Dataset.from_arrays(
                one.molecule, [p.positions for p in (found.reactant, found.saddle, found.product)]
            ),
        )
    result = dict(
        zip(
            ("left_barrier_ev", "right_barrier_ev", "imaginary_frequency_cm1"),
            (*found.heights, float(found.saddle.modes.wavenumbers[0])),
        )
    )
    show(
        {"system": key, **result},
        as_json,
        [
            (n, f"{v:.4g}")
            for n, v in zip(
                ("left barrier / eV", "right barrier / eV", "imaginary frequency / cm⁻¹"),
                result.values(),
            )
        ],
    )
