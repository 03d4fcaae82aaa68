"""pes fit, pes test."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pes_cli.console import Rows, progress_bars, show
from pes_cli.options import (
    DataFiles,
    DataOptions,
    Json,
    Output,
    ReportFile,
    Seed,
    SurfaceName,
    Threads,
    check_outputs,
    use_threads,
)

if TYPE_CHECKING:
    from pes_core import Errors, Potential

Holdout = Annotated[float, Option(help="The share of frames kept out of the fit, to test it.")]


def pip(
    files: DataFiles,
    output: Output,
    *,
    order: Annotated[int | None, Option(help="Total degree.  [default: by held-out error]")] = None,
    range_: Annotated[float, Option("--range", help="a in exp(-r/a), in Å.")] = 1.587532,
    variable: Annotated[
        str, Option(help="morse: exp(-r/a); yukawa: exp(-r/a)/r; inverse: 1/r.")
    ] = "morse",
    symmetry: Annotated[
        str, Option(help="full, none, MSA's group sizes ('2 2 1') or groups of atoms (2,3/5,6).")
    ] = "full",
    weights: Annotated[
        str, Option(help="auto, none, or E0 in eV: rows are multiplied by E0 / (E0 + E - Emin).")
    ] = "auto",
    force_weight: Annotated[
        float, Option(help="The length in Å that multiplies force rows; 0 fits energies only.")
    ] = 0.529177210903,
    holdout: Holdout = 0.1,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
    source: DataOptions,
) -> None:
    """A permutationally invariant polynomial, by linear least squares."""
    from pes_cli.views.errors import in_wavenumbers
    from pes_data.xyz_syntax import is_number, number
    from pes_pip import fit_pip

    check_outputs([output, report], [*files])
    use_threads(threads)
    data = source.read(files, need_energies=True)
    with progress_bars() as progress:
        fit = fit_pip(
            data,
            order=order,
            range=range_,
            variable=variable.lower(),
            symmetry=symmetry,
            weights=number(weights) if is_number(weights) else weights,
            force_weight=force_weight,
            holdout=holdout,
            seed=seed,
            progress=progress,
        )

    def weighting(energy: float | None) -> str:
        return "none" if energy is None else f"E0 = {energy:.3g} eV"

    model = fit.model
    result = {
        "order": model.order,
        "terms": model.basis.n_terms,
        "weight_energy_ev": fit.weight_energy,
    }
    summary = [
        ("order", model.order),
        ("terms", model.basis.n_terms),
        ("weights", weighting(fit.weight_energy)),
    ]
    trials = [
        (
            t.order,
            t.n_terms,
            weighting(t.weight_energy),
            *map(in_wavenumbers, (t.energy_rmse, t.force_rmse, t.score)),
        )
        for t in fit.trials
    ]
    header = (
        "order",
        "terms",
        "weights",
        "energy RMSE / cm⁻¹",
        "force RMSE / cm⁻¹ Å⁻¹",
        "score / cm⁻¹",
    )
    finish_fit(
        model, fit.train, fit.holdout, result, summary, [header, *trials] if trials else [],
        output, report, as_json,
    )  # fmt: skip


def finish_fit(
    model: "Potential",
    train: "Errors",
    holdout: "Errors | None",
    result: dict[str, Any],
    summary: Rows,
    trials: Rows,
    output: Path,
    report: Path | None,
    as_json: bool,
) -> None:
    """Save a model, and show its training and held-out errors side by side."""
    from pes_cli.views import errors

    model.save(output)
    sets = {"training": train} | ({"held out": holdout} if holdout else {})
    result = result | {"train": errors.keys(train), "holdout": holdout and errors.keys(holdout)}
    summary = [("molecule", model.molecule), *summary]
    show(result, as_json, summary, errors.table(sets))
    if report:
        from pes_cli.report import Report

        name, judged = list(sets.items())[-1]
        page = Report(
            f"Fit: {output.name}", f"{errors.in_wavenumbers(judged.energy_rmse)} cm⁻¹ RMSE, {name}"
        )
        page.table(summary)
        page.section("Errors")
        errors.plot(page, sets)
        if trials:
            page.section("Candidates", "Errors on held-out frames. The lowest score was chosen.")
            page.table(trials, header=True)
        page.write(report)


def test(
    name: SurfaceName,
    files: DataFiles,
    *,
    threads: Threads = None,
    as_json: Json = False,
    report: ReportFile = None,
    source: DataOptions,
) -> None:
    """Measure a surface's errors against labelled frames."""
    from pes_cli.views import errors
    from pes_core import load, prediction_errors

    check_outputs([report], [name, *files])
    use_threads(threads)
    potential, data = load(name), source.read(files, need_energies=True)
    with progress_bars() as progress:
        found = prediction_errors(potential, data, progress)
    show(errors.keys(found), as_json, errors.table({"test": found}))
    if report:
        from pes_cli.report import Report

        page = Report(f"Test of {name}", f"{errors.in_wavenumbers(found.energy_rmse)} cm⁻¹ RMSE")
        page.section("Errors", "Against " + ", ".join(file.name for file in files))
        errors.plot(page, {"test": found})
        page.write(report)
