"""pes-hat steer: free and steered dynamics of the test systems."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pes_cli.checking import Check, advise, check_keys, level_to_check
from pes_cli.commands.md import DynamicsOptions
from pes_cli.console import note, progress_bars, show
from pes_cli.options import SurfaceName, check_outputs
from pes_hat.systems import REMEDY, Chosen, Stiffness, Systems, read_systems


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
    check: Check = "auto",
    options: DynamicsOptions,
) -> None:
    """Pull the hydrogen from donor to acceptor, and count transfers. Stiffness 0 is free
    dynamics."""
    from pes_cli.views import md
    from pes_core import load
    from pes_data import PesError, write
    from pes_peptide import Steered, steer_system, success_rate

    check_outputs([options.report], [name, path])
    settings = options.prepared(replicas)
    potential = load(name).in_float32()
    level = level_to_check(check, potential)
    steered: dict[str, Steered] = {}
    results: dict[str, dict[str, Any]] = {}
    with progress_bars() as progress:
        for key, one in read_systems(path, system, systems).items():
            try:
                found = steer_system(potential, one, settings, stiffness, level, progress)
            except PesError as failure:
                note(f"{key} failed: {failure}")
                results[key] = {"failure": str(failure)}
                continue
            steered[key] = found
            results[key] = {
                "atoms": len(one.start),
                **md.keys(found.run),
                **check_keys(found.check),
            }
            if output:
                file = output / (re.sub(r"\W", "_", key) + ".h5")
                write(file, found.run.frames().with_columns(system=key))
    if not steered:
        raise PesError("Every system failed.")
    rate, error = success_rate([steered.get(key) for key in results])
    runs = {key: found.run for key, found in steered.items()}
    checked = {
        "force_mae_ev_per_a": "force MAE / meV Å⁻¹",
        "energy_error_range_ev": "ΔE error / meV",
    }
    checked = checked if level else {}
    header = ("system", "atoms", "transfers", "intact", "temperature / K", "outside", "in doubt")
    rows: list[Any] = [(*header, *checked.values())]
    rows += [
        (
            key,
            r["atoms"],
            f"{r['transfers']} of {replicas}",
            r["intact"],
            f"{r['temperature_k']:.0f}",
            f"{r['outside_share']:.0%}",
            f"{r['doubtful_share']:.0%}",
            *(f"{1000 * r[column]:.0f}" for column in checked),
        )
        for key, r in results.items()
        if key in runs
    ]
    advise(max(r.get("energy_error_range_ev", 0) for r in results.values()), REMEDY)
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
