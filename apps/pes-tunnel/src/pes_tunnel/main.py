"""The `pes-tunnel` command."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pes_cli.application import command, new_app, run
from pes_cli.commands.paths import InstantonOptions
from pes_cli.commands.selection import Criterion
from pes_cli.console import note, progress_bars, show
from pes_cli.high_level import HIGH_HELP, HighOptions, publish, until_labels_are_wanted
from pes_cli.options import (
    GeometryFile,
    GeometryOptions,
    Json,
    LabelUnits,
    ReportFile,
    Scheduler,
    Seed,
    Threads,
)

if TYPE_CHECKING:
    from pes_data import Dataset


class Correction(StrEnum):
    kernel = "kernel"
    transfer = "transfer"


def tunnel(
    file: GeometryFile,
    *,
    high: Annotated[str, Option(metavar="SURFACE", help=HIGH_HELP)],
    low: Annotated[str, Option(metavar="SURFACE", help="The cheap method.")] = "xtb",
    output: Annotated[
        Path | None, Option("--output", "-o", help="The study's folder.  [default: tunnel-NAME]")
    ] = None,
    budget: Annotated[int, Option(min=4, max=2000, help="High-level points, at most.")] = 100,
    target: Annotated[
        float, Option(min=0, max=100, help="Stop when the fit's error is this, in per cent.")
    ] = 1.0,
    select: Annotated[Criterion, Option(help="How points are chosen.")] = Criterion.splitting,
    labels: HighOptions,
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
        float, Option(min=0.01, help="For transfer: the first round of pre-training.")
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
    from pes_cli.networks import load_network, require_networks
    from pes_cli.options import check_outputs, use_threads
    from pes_core import load
    from pes_core.observing import Choice
    from pes_data import InputError
    from pes_delta import Committee, Corrected
    from pes_gdml import KernelLearner
    from pes_instanton import SplittingObservable, follow_copies, low_level_miss
    from pes_sample import label, local_workers, run_study
    from pes_tunnel import summary

    folder = output or Path(f"tunnel-{file.name.partition('.')[0]}")
    check_outputs([report], [file, low, high, pretrained or "", *labels.files, *settings.files])
    use_threads(threads)
    start = geometry.read(file)
    is_transfer = correction is Correction.transfer
    if pretrained and not is_transfer:
        raise InputError("--start goes with --correction transfer.")
    if is_transfer:
        require_networks()
        import pes_nn

        pes_nn.Recipe(max_minutes=max_minutes)  # refuses a wrong time before any label
    network = load_network(pretrained) if pretrained else None
    if network:
        network.surface(start.molecule, start.positions)
    observable = SplittingObservable(
        start,
        **settings.named(geometry, start.molecule),
        temperature=settings.temperature,
        beads=settings.beads,
        corrected=not settings.leading_order,
    )
    cheap = load(low)
    own_levels = (network.describe().get("level"), network.level) if network else (None,)
    if own_levels[0] and cheap.level not in own_levels:
        raise InputError(
            f"{pretrained} was trained on {own_levels[0]}, and the low level is "
            f"{cheap.level}. Name its level with --low, which may be the network itself."
        )
    with until_labels_are_wanted(as_json), progress_bars() as progress, local_workers() as workers:
        study = run_study(
            observable,
            Corrected(KernelLearner(), cheap),
            high=labels.open(high, units, geometry.length_unit, start.molecule),
            folder=folder,
            budget=budget,
            target=target / 100,
            select=Choice.variance if select is Criterion.splitting else select.value,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            remark=note,
        )
        result = summary.keys(study)
        if is_transfer:

            def frames() -> "Dataset":
                drawn = observable.training_frames(study.result)
                roles = start.positions
                return label(
                    cheap, drawn, executor=workers, reference=roles, progress=progress
                ).data

            miss = partial(low_level_miss, study=study.result)
            network = pes_nn.pretrained(folder, max_minutes, frames, miss, seed, progress, network)
            tuned = pes_nn.fine_tuned_copies(
                network, study.data, copies, seed, progress, folder / "checkpoints"
            )
            followed = follow_copies(tuned, study.result, note)
            Committee(followed.members).save(folder / "transferred.h5")
            result |= summary.transferred(followed, result, study.target)
        publish(folder, result, summary.report(study, result), report)
    show(result, as_json, *summary.tables(result))


app = new_app()
command(app, "pes-tunnel", tunnel)


def main() -> None:
    run(app)
