"""Trajectories of molecular dynamics."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pes_cli.console import Rows
from pes_core.replicas import Replicas

if TYPE_CHECKING:
    from pes_cli.report import Report

_MOST_PLOTS = 12


def keys(run: Replicas) -> dict[str, Any]:
    result: dict[str, Any] = {
        "replicas": run.settings.replicas,
        "time_ps": float(run.times[-1] / 1000),
        "temperature_k": run.temperature,
        "intact": int(run.is_intact.sum()),
        "outside_share": run.outside_share,
        "doubtful_share": run.doubtful_share,
    }
    if (worst := run.doubt.worst_force_errors) is not None:
        result["expected_force_error_ev_per_a"] = float(np.median(worst))
    if not run.settings.friction:
        result["energy_range_ev"] = run.energy_range
    if len(run.coordinate):
        times = run.transfer_times()
        result["transfers"] = run.transfers
        result["transfer_times_fs"] = [None if np.isnan(time) else float(time) for time in times]
    return result


def table(result: Mapping[str, Any]) -> Rows:
    names = {
        "time_ps": "time / ps",
        "temperature_k": "temperature / K",
        "intact": "with no other bond broken",
        "outside_share": "share outside the fit's data",
        "doubtful_share": "share in doubt",
        "expected_force_error_ev_per_a": "expected error of the worst atom's force / eV Å⁻¹",
        "force_mae_ev_per_a": "force MAE against the level / eV Å⁻¹",
        "energy_error_range_ev": "largest error of an energy difference / eV",
        "energy_range_ev": "range of the total energy / eV",
    }
    return [
        (names.get(key, key), f"{value:.4g}")
        for key, value in result.items()
        if not isinstance(value, list)
    ]


def report(runs: Mapping[str, Replicas], rows: Rows) -> "Report":
    from pes_cli.report import Report

    page = Report("Molecular dynamics")
    page.table(rows)
    with page.plots(
        min(len(runs), _MOST_PLOTS), "Each replica's q, or else its potential energy."
    ) as axes:
        for axis, (name, run) in zip(axes, runs.items()):
            if len(run.coordinate):
                shown = np.arange(0, len(run.coordinate), 1 + len(run.coordinate) // 2000)
                axis.plot(shown * run.settings.dt / 1000, run.coordinate[shown, :20], linewidth=0.6)
            else:
                axis.plot(
                    run.times / 1000, (run.potential - run.potential[0])[:, :20], linewidth=0.6
                )
            axis.set(
                title=name,
                xlabel="time / ps",
                ylabel="q / Å" if len(run.coordinate) else "energy / eV",
            )
    _plot_force_errors(page, runs)
    return page


def _plot_force_errors(page: "Report", runs: Mapping[str, Replicas]) -> None:
    known = [
        (name, run, worst)
        for name, run in runs.items()
        if (worst := run.doubt.worst_force_errors) is not None
    ][:_MOST_PLOTS]
    if not known:
        return
    caption = "The error that the fit expects in its worst atom's force. Dots mark frames in doubt."
    with page.plots(len(known), caption) as axes:
        for axis, (name, run, worst) in zip(axes, known):
            marked = np.where(run.doubt.is_doubtful, worst, np.nan)
            axis.plot(run.times / 1000, worst[:, :20], linewidth=0.6)
            axis.plot(run.times / 1000, marked[:, :20], "k.", markersize=3)
            axis.set(title=name, xlabel="time / ps", ylabel="expected error / eV Å⁻¹")
