"""The `pes-tunnel` command."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from pes_cli.application import command, new_app, run
from pes_cli.commands.paths import InstantonOptions
from pes_cli.commands.selection import Criterion
from pes_cli.console import note, progress_bars, show
from pes_cli.options import (
    DataOptions,
    GeometryFile,
    GeometryOptions,
    Json,
    LabelUnits,
    ReportFile,
    Scheduler,
    Seed,
    Threads,
)


class Correction(StrEnum):
    kernel = "kernel"
    transfer = "transfer"


def tunnel(
    file: GeometryFile,
    *,
    high: Annotated[
        str, Option(metavar="SURFACE", help="The costly method, a labelled pool, or manual.")
    ],
    low: Annotated[str, Option(metavar="SURFACE", help="The cheap method.")] = "xtb",
    output: Annotated[
        Path | None, Option("--output", "-o", help="The study's folder.  [default: tunnel-NAME]")
    ] = None,
    budget: Annotated[int, Option(min=4, max=2000, help="High-level points, at most.")] = 100,
    target: Annotated[
        float, Option(min=0, max=100, help="Stop when the fit's error is this, in per cent.")
    ] = 1.0,
    select: Annotated[Criterion, Option(help="How points are chosen.")] = Criterion.splitting,
    results: Annotated[
        list[Path] | None, Option(help="With --high manual: the labelled frames. Repeatable.")
    ] = None,
    template: Annotated[
        Path | None, Option(help="With --high manual: write input files from this TOML file.")
    ] = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Count wanted frames that have no result as failed.")
    ] = False,
    correction: Annotated[
        Correction, Option(help="transfer fine-tunes PhysNet on the same points.")
    ] = Correction.kernel,
    pretrained: Annotated[
        Path | None,
        Option(
            "--start", metavar="MODEL", help="For transfer: a network trained on the low level."
        ),
    ] = None,
    max_minutes: Annotated[
        float, Option(min=0.01, help="For transfer: the time to pre-train, without --start.")
    ] = 10.0,
    copies: Annotated[
        int, Option(min=2, max=100, help="For transfer: networks to fine-tune.")
    ] = 10,
    settings: InstantonOptions,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
    geometry: GeometryOptions,
    units: LabelUnits,
) -> None:
    """Correct a cheap surface at the few points that decide the tunnelling splitting.

    The folder keeps the labels, model, result and report. The same command again resumes, and a
    larger --budget goes on.
    """
    from pes_cli.high_level import HighOptions, Waiting
    from pes_cli.networks import load_network, require_networks
    from pes_cli.options import check_outputs, use_threads
    from pes_cli.study import write_json
    from pes_data import InputError
    from pes_sample import local_workers
    from pes_tunnel import summary
    from pes_tunnel.rounds import Goal
    from pes_tunnel.study import Plan, run_study
    from pes_tunnel.transfer import Transfer

    folder = output or Path(f"tunnel-{file.name.partition('.')[0]}")
    check_outputs(
        [report],
        [
            file,
            low,
            high,
            template or "",
            pretrained or "",
            *(results or ()),
            *settings.files,
        ],
    )
    use_threads(threads)
    start = geometry.read(file)
    is_transfer = correction is Correction.transfer
    if pretrained and not is_transfer:
        raise InputError("--start goes with --correction transfer.")
    if is_transfer:
        require_networks()
        from pes_nn import Recipe

        Recipe(max_minutes=max_minutes)  # refuses a wrong time before any label
    if pretrained:
        load_network(pretrained).surface(start.molecule, start.positions)
    source = DataOptions(
        **asdict(units),
        length_unit=geometry.length_unit,
        charge=start.molecule.charge,
        multiplicity=start.molecule.multiplicity,
    )
    plan = Plan(
        start,
        settings.named(geometry, start.molecule),
        low,
        HighOptions(high, source, results or (), skip_missing, template),
        Goal(budget, target / 100, select, seed),
        settings.temperature,
        settings.beads,
        not settings.leading_order,
        scheduler,
        Transfer(pretrained, max_minutes, copies) if is_transfer else None,
    )
    with progress_bars() as progress, local_workers() as workers:
        try:
            study = run_study(plan, folder, workers, progress)
        except Waiting as wait:
            advice = "Label them, and run the same command with --results FILE."
            rows = [(f"{wait.frames} geometries are wanted in {wait.path}. {advice}",)]
            show(
                {"status": "waiting", "wanted": str(wait.path), "frames": wait.frames},
                as_json,
                rows,
            )
            return
        result = summary.keys(study, plan.goal.target)
        write_json(folder / "result.json", result)
        page = summary.report(study, result)
    for path in filter(None, (folder / "report.html", report)):
        page.write(path)
    note(f"Report: {folder / 'report.html'}")
    show(result, as_json, *summary.tables(result))


app = new_app()
command(app, "pes-tunnel", tunnel)


def main() -> None:
    run(app)
