"""Errors of a surface against labels."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pes_cli.console import Rows
from pes_core import Errors
from pes_data.units import WAVENUMBER

if TYPE_CHECKING:
    from pes_cli.report import Report

_MAX_POINTS = 20_000

TRIAL_COLUMNS = ("energy RMSE / cm⁻¹", "force RMSE / cm⁻¹ Å⁻¹", "score / cm⁻¹")


def trial_cells(trial: Any) -> list[str]:
    """Return the `TRIAL_COLUMNS` of one candidate of a fit."""
    return [in_wavenumbers(value) for value in (trial.energy_rmse, trial.force_rmse, trial.score)]


def keys(errors: Errors) -> dict[str, Any]:
    return {
        "frames": len(errors.energies),
        "energy_rmse_ev": errors.energy_rmse,
        "energy_mae_ev": errors.energy_mae,
        "force_rmse_ev_per_a": errors.force_rmse,
        "force_mae_ev_per_a": errors.force_mae,
        "outside_share": float(errors.outside.mean()),
        "doubtful_share": float(errors.doubtful.mean()),
        "error_over_expected": errors.error_over_expected,
    }


def in_wavenumbers(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value / WAVENUMBER:.{1 if value > 10 * WAVENUMBER else 3}f}"


def table(sets: Mapping[str, Errors]) -> Rows:
    columns = [
        [
            name,
            len(e.energies),
            *map(in_wavenumbers, (e.energy_rmse, e.energy_mae, e.force_rmse, e.force_mae)),
            f"{e.outside.mean():.1%}",
            f"{e.doubtful.mean():.1%}",
            "-" if e.error_over_expected is None else f"{e.error_over_expected:.2f}",
        ]
        for name, e in sets.items()
    ]
    names = ["", "frames", "energy RMSE / cm⁻¹", "energy MAE / cm⁻¹"]
    names += ["force RMSE / cm⁻¹ Å⁻¹", "force MAE / cm⁻¹ Å⁻¹", "outside the fit's data"]
    names += ["in doubt", "force error over the expected"]
    rows = list(zip(names, *columns))
    is_estimated = any(
        e.error_over_expected or (e.doubtful != e.outside).any() for e in sets.values()
    )
    return rows if is_estimated else rows[:-2]


def plot(report: "Report", sets: Mapping[str, Errors]) -> None:
    report.table(table(sets), header=True)
    lowest = min(errors.energies.min() for errors in sets.values())
    with_forces = any(errors.force_rmse is not None for errors in sets.values())
    with report.plots(1 + with_forces, "Each frame's error against its energy.") as axes:
        for name, errors in sets.items():
            shown = slice(None, None, 1 + len(errors.energies) // _MAX_POINTS)
            energies = (errors.energies[shown] - lowest) / WAVENUMBER
            for axis, misses in zip(axes, (errors.energy_errors, errors.force_errors)):
                sizes = np.maximum(np.abs(misses[shown]) / WAVENUMBER, 1e-3)
                axis.scatter(energies, sizes, s=5, alpha=0.5, linewidths=0, label=name)
        for axis, label in zip(axes, ("|energy error| / cm⁻¹", "rms force error / cm⁻¹ Å⁻¹")):
            axis.set(xlabel="energy above the lowest frame / cm⁻¹", ylabel=label, yscale="log")
            axis.yaxis.set_major_formatter("{x:g}")
        axes[0].legend(markerscale=3)


def plot_learning_curve(report: "Report", curve: list[dict[str, Any]]) -> None:
    report.section("Learning curve")
    labels = {"energy_rmse_ev": "energy RMSE / eV", "force_rmse_ev_per_a": "force RMSE / eV Å⁻¹"}
    labels = {key: label for key, label in labels.items() if curve[0][key] is not None}
    with report.plots(
        len(labels), "Errors of the averaged weights on the validation frames."
    ) as axes:
        for axis, (key, label) in zip(axes, labels.items()):
            axis.plot([point["epoch"] for point in curve], [point[key] for point in curve])
            axis.set(xlabel="epoch", ylabel=label, yscale="log")
