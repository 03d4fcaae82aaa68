"""The `pes-zpe` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pes_cli.application import command, new_app, run
from pes_cli.commands.dmc import DiffusionOptions
from pes_cli.console import note, progress_bars, show
from pes_cli.options import (
    GeometryFile,
    GeometryOptions,
    Json,
    ReportFile,
    Scheduler,
    Seed,
    Threads,
)


def zpe(
    file: GeometryFile,
    *,
    level: Annotated[
        str, Option(metavar="SURFACE", help="The method that labels geometries.")
    ] = "xtb",
    output: Annotated[
        Path | None, Option("--output", "-o", help="The study's folder.  [default: zpe-NAME]")
    ] = None,
    order: Annotated[
        int | None, Option(help="Of the polynomial.  [default: by held-out error]")
    ] = None,
    samples: Annotated[
        int, Option(min=100, help="Labels in the first round; later rounds take half as many.")
    ] = 1000,
    diffusion: DiffusionOptions,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
    geometry: GeometryOptions,
) -> None:
    """Sample, label, fit a polynomial, mend its holes, and run diffusion Monte Carlo.

    The folder keeps the labels, data, model, result and report. The same command again resumes.
    """
    from pes_cli.options import check_outputs, use_threads
    from pes_cli.study import write_json
    from pes_zpe import summary
    from pes_zpe.study import Plan, run_study

    folder = output or Path(f"zpe-{file.name.partition('.')[0]}")
    check_outputs([report], [file, level])
    use_threads(threads)
    plan = Plan(level, geometry.read(file), order, samples, diffusion.keywords(), seed)
    with progress_bars() as progress:
        study = run_study(plan, folder, scheduler, progress)
    result = summary.keys(study)
    write_json(folder / "result.json", result)
    page = summary.report(study, result)
    for path in filter(None, (folder / "report.html", report)):
        page.write(path)
    note(f"Report: {folder / 'report.html'}")
    show(result, as_json, summary.table(result))


app = new_app()
command(app, "pes-zpe", zpe)


def main() -> None:
    run(app)
