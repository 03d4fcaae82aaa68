"""pes fit, pes test."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pes_cli.console import note, progress_bars, show
from pes_cli.fit_flow import FitOptions, Fitted, run_fit
from pes_cli.options import (
    DataFiles,
    DataOptions,
    Json,
    Output,
    ReportFile,
    SurfaceName,
    Threads,
    check_outputs,
    use_threads,
    whole_numbers,
)

if TYPE_CHECKING:
    from pes_data import Dataset

_ERROR_COLUMNS = ("energy RMSE / cm⁻¹", "force RMSE / cm⁻¹ Å⁻¹", "score / cm⁻¹")
_GROUPS = "full, none, MSA's group sizes ('2 2 1') or groups of atoms (2,3/5,6)."


def pip(
    files: DataFiles,
    output: Output,
    *,
    order: Annotated[int | None, Option(help="Total degree.  [default: by held-out error]")] = None,
    range_: Annotated[
        float | None,
        Option("--range", help="a in exp(-r/a), in Å.  [default: 1.5875, or 0.8 if separable]"),
    ] = None,
    variable: Annotated[
        str, Option(help="morse: exp(-r/a); yukawa: exp(-r/a)/r; inverse: 1/r.")
    ] = "morse",
    symmetry: Annotated[str, Option(help=f"auto (found from the data), {_GROUPS}")] = "full",
    terms: Annotated[int | None, Option(help="Prune the basis to this many terms.")] = None,
    bodies: Annotated[
        int | None, Option(min=2, help="Atoms in a term, at most.  [default: all; 4 with --terms]")
    ] = None,
    fragment: Annotated[
        list[str] | None,
        Option(metavar="ATOMS", help="Keep the terms within such lists as 0,1,2,5. Repeatable."),
    ] = None,
    dipoles: Annotated[bool, Option("--dipoles", help="Fit a dipole surface too.")] = False,
    separable: Annotated[
        bool | None,
        Option(help="Keep the terms that separate into fragments.  [default: if the data do]"),
    ] = None,
    purify: Annotated[
        str, Option(metavar="ATOMS", help="Keep the terms that vanish when these leave: 0,3,4.")
    ] = "",
    weights: Annotated[
        str, Option(help="auto, none, or E0 in eV: rows are multiplied by E0 / (E0 + E - Emin).")
    ] = "auto",
    force_weight: Annotated[
        float, Option(help="The length in Å that multiplies force rows; 0 fits energies only.")
    ] = 0.529177210903,
    options: FitOptions,
    source: DataOptions,
) -> None:
    """A permutationally invariant polynomial, by linear least squares."""
    from pes_data import InputError
    from pes_data.xyz_syntax import is_number, number
    from pes_pip import fit_pip

    if dipoles and (options.baseline or options.committee):
        raise InputError("--dipoles goes with neither --baseline nor --committee.")

    def weighting(energy: float | None) -> str:
        return "none" if energy is None else f"E0 = {energy:.3g} eV"

    def learn(data: "Dataset", **common: Any) -> Fitted:
        fit = fit_pip(
            data,
            order=order,
            range=range_,
            variable=variable.lower(),
            symmetry=_found_symmetry(data) if symmetry.lower() == "auto" else symmetry,
            terms=terms,
            bodies=bodies,
            fragments=[whole_numbers("--fragment", text) for text in fragment or ()],
            separable=separable,
            purify=whole_numbers("--purify", purify),
            weights=number(weights) if is_number(weights) else weights,
            force_weight=force_weight,
            **common,
        )
        sizes = {"order": fit.model.order, "terms": fit.free_terms}
        separation = fit.model.training.provenance["settings"]["separation"]
        trials = [(t.order, t.n_terms, weighting(t.weight_energy), *_errors(t)) for t in fit.trials]
        model, extra = _with_dipoles(fit.model, data, options) if dipoles else (fit.model, {})
        return Fitted(
            model,
            fit.train,
            fit.holdout,
            {**sizes, **extra, "separation": separation, "weight_energy_ev": fit.weight_energy},
            [
                *sizes.items(),
                ("weights", weighting(fit.weight_energy)),
                ("separation", separation or "none"),
                *((key.replace("_", " "), f"{value:.2g}") for key, value in extra.items()),
            ],
            [("order", "terms", "weights", *_ERROR_COLUMNS), *trials],
        )

    run_fit(learn, files, output, options, source)


def gdml(
    files: DataFiles,
    output: Output,
    *,
    kernel: Annotated[
        str | None,
        Option(
            help="matern9 (the default), matern5 or gaussian, with a scale for each kind of pair; "
            "pair-triple, for small corrections; or sgdml."
        ),
    ] = None,
    length_scale: Annotated[
        float | None, Option(help="sGDML's σ, in 1/Å.  [default: by held-out error]")
    ] = None,
    regularisation: Annotated[
        float | None, Option(help="sGDML's λ, in 1/Å².  [default: 1e-10]")
    ] = None,
    labels: Annotated[
        str | None, Option(help="both, forces or energies.  [default: both; forces for sgdml]")
    ] = None,
    symmetry: Annotated[str, Option(help=f"auto (found from the data), {_GROUPS}")] = "auto",
    max_rows: Annotated[
        int, Option(help="Labels in the kernel matrix, which takes 8 × rows² bytes.")
    ] = 16_000,
    options: FitOptions,
    source: DataOptions,
) -> None:
    """A symmetric gradient-domain kernel model."""
    from pes_gdml import fit_gdml

    def learn(data: "Dataset", **common: Any) -> Fitted:
        fit = fit_gdml(
            data,
            kernel=kernel and kernel.lower(),
            length_scale=length_scale,
            regularisation=regularisation,
            labels=labels and labels.lower(),
            symmetry=symmetry.lower(),
            max_rows=max_rows,
            **common,
        )
        used = f"{fit.energies_used:,} energies, and the forces of {fit.forces_used:,} frames"
        if fit.is_subset:
            note(f"The data exceed --max-rows {max_rows}, so a subset was fitted: {used}.")
        result: dict[str, Any] = {
            "kernel": fit.chosen.kernel if fit.chosen else "sgdml",
            "length_scale_per_a": fit.chosen.length_scale if fit.chosen else length_scale,
            "permutations": fit.model.training.group.order,
            "energies_used": fit.energies_used,
            "force_frames_used": fit.forces_used,
            "subset": fit.is_subset,
        }
        summary = [
            ("kernel", "{kernel}, length scale {length_scale_per_a:.3g} / Å".format(**result)),
            ("permutations", result["permutations"]),
            ("fitted to", used),
        ]
        trials = [(t.kernel, f"{t.length_scale:.3g}", *_errors(t)) for t in fit.trials]
        header = ("kernel", "length scale / Å⁻¹", *_ERROR_COLUMNS)
        return Fitted(fit.model, fit.train, fit.holdout, result, summary, [header, *trials])

    run_fit(learn, files, output, options, source)


def _found_symmetry(data: "Dataset") -> Any:
    from pes_core import PermutationGroup
    from pes_gdml.symmetries import find_symmetries

    return find_symmetries(data, PermutationGroup.of_like(data.molecule.numbers))


def _with_dipoles(model: Any, data: "Dataset", options: FitOptions) -> tuple[Any, dict[str, float]]:
    from pes_data.units import DEBYE

    train, held = data.split(options.holdout, options.seed)
    model, errors = model.with_dipoles(train, options.seed), {}
    for name, frames in (("train", train[train.has_dipole]), ("holdout", held[held.has_dipole])):
        if len(frames):
            misses = (
                model.surface(frames.molecule, model.training.lowest).dipole(frames.positions)
                - frames.dipoles
            )
            errors[f"{name}_dipole_rmse_debye"] = float(
                (misses**2).sum(axis=1).mean() ** 0.5 / DEBYE
            )
    return model, errors


def _errors(trial: Any) -> list[str]:
    from pes_cli.views.errors import in_wavenumbers

    return [in_wavenumbers(value) for value in (trial.energy_rmse, trial.force_rmse, trial.score)]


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
