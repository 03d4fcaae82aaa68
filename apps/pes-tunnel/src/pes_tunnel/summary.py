"""The study's result as JSON keys, a table and a report."""

import math
from functools import partial
from typing import Any

import numpy as np

from pes_cli.console import Rows
from pes_cli.report import Report
from pes_cli.views import instanton, instanton_plots
from pes_core.cuts import Plane
from pes_data.units import KCAL_PER_MOL, WAVENUMBER
from pes_tunnel.study import Study
from pes_tunnel.transfer import Copies


def keys(study: Study, target: float) -> dict[str, Any]:
    assert study.last.rough is not None
    result = instanton.keys(study.found, study.fit_error)
    # Rounds use a coarse path; the last one says by how much that is off.
    factor = study.found.splitting / study.last.rough.splitting
    rounds = [
        {
            "high_level_points": entry["points"],
            "splitting_cm1": factor * entry["rough_cm1"],
            "splitting_error_cm1": factor * entry["rough_cm1"] * entry["relative_error"],
        }
        for entry in study.history
        if "rough_cm1" in entry
    ]
    result |= {
        "correction_error": study.correction_error * (1 + (result["correction"] or 0)),
        "error_meaning": instanton.ERROR_MEANING,
        "barrier_error_kcal_mol": study.barrier_error and study.barrier_error / KCAL_PER_MOL,
        "high_level_points": len(study.data),
        "failed_points": study.spent - len(study.data),
        "target_percent": 100 * target,
        "reached_percent": 100 * study.last.error,
        "target_met": study.last.error <= target,
        "status": "target met" if study.last.error <= target else "short of target",
        "low_level": study.levels[0],
        "high_level": study.levels[1],
        "low_level_rough_splitting_cm1": study.low and study.low.splitting / WAVENUMBER,
        "rounds": rounds,
    }
    return (
        result
        if study.copies is None
        else result | _transferred(study, study.copies, result, target)
    )


def _transferred(
    study: Study, copies: Copies, kernel: dict[str, Any], target: float
) -> dict[str, Any]:
    """Coarse paths are scaled by what convergence did to the kernel's."""
    assert study.last.rough is not None
    coarse = instanton.keys(study.last.rough)
    each = [instanton.keys(found) for found in copies.splittings]
    values = {
        key: [kernel[key] / coarse[key] * one[key] for one in each]
        for key in ("splitting_cm1", "action", "phi_au")
    }
    values["barrier_kcal_mol"] = [barrier / KCAL_PER_MOL for barrier in copies.barriers]
    means, spreads = (
        {key: float(f(v)) for key, v in values.items()} for f in (np.mean, partial(np.std, ddof=1))
    )
    # Copies share their errors, so their spread alone can be far too small.
    error = max(
        spreads["splitting_cm1"],
        math.hypot(means["splitting_cm1"] - kernel["splitting_cm1"], kernel["fit_error_cm1"]),
    )
    scale = means["splitting_cm1"] / kernel["splitting_cm1"]
    is_met = error <= target * means["splitting_cm1"]
    return means | {
        "fit_error_cm1": error,
        "target_met": is_met,
        "status": "target met" if is_met else "short of target",
        "spreads": spreads,
        "reached_percent": 100 * error / means["splitting_cm1"],
        "splitting_error_cm1": math.hypot(
            error, kernel["theory_error_cm1"], kernel["convergence_error_cm1"]
        ),
        "leading_order_cm1": scale * kernel["leading_order_cm1"],
        "levels": [
            _scaled(level, scale, error / means["splitting_cm1"]) for level in kernel["levels"]
        ],
        "barrier_error_kcal_mol": spreads["barrier_kcal_mol"],
        "levels_cm1": [scale * level for level in kernel["levels_cm1"]],
        "copies": len(each),
        "failed_copies": copies.failed,
        "kernel": {key: kernel[key] for key in (*values, "splitting_error_cm1")},
    }


def _scaled(level: dict[str, Any], scale: float, relative_error: float) -> dict[str, Any]:
    energy = scale * level["energy_cm1"]
    error = max(scale * level["error_cm1"], relative_error * energy)
    return level | {"energy_cm1": energy, "error_cm1": error}


def tables(result: dict[str, Any]) -> list[Rows]:
    share = result["reached_percent"]
    rough = result["low_level_rough_splitting_cm1"]
    verdict = "met" if result["target_met"] else "not met; a larger --budget goes on from here"
    rows = [
        (
            "target",
            f"{result['target_percent']:g} % asked of the fit, {share:.1f} % reached: {verdict}",
        ),
        (
            "high level",
            "{high_level}: {high_level_points} points, {failed_points} failed".format(**result),
        ),
        (
            "low level",
            result["low_level"] + (f": about {rough:.3g} cm⁻¹" if rough else ": no instanton"),
        ),
    ]
    if "kernel" in result:
        rows.insert(0, ("with the kernel", instanton.headline(result["kernel"])))
        rows.insert(
            0,
            (
                f"spread of {result['copies']} copies",
                f"{result['spreads']['splitting_cm1']:.2g} cm⁻¹",
            ),
        )
    if result["barrier_error_kcal_mol"]:
        rows.insert(0, ("barrier's error", f"{result['barrier_error_kcal_mol']:.2g} kcal/mol"))
    return instanton.tables(result, rows)


def report(study: Study, result: dict[str, Any]) -> Report:
    molecule = study.found.minimum.modes.molecule
    page = Report(f"Tunnelling splitting of {molecule.formula}", instanton.headline(result))
    instanton_plots.add_tables(page, tables(result))
    page.section("The points", "Error bars here are one standard deviation of the fit alone.")
    caption = (
        "Left: the corrected surface in the plane of the instanton, with both paths and the "
        "chosen points projected on it. Right: the splitting as points were spent."
    )
    with page.plots(2, caption) as (cut, trace):
        _plot_cut(cut, study)
        points, values, errors = zip(*(entry.values() for entry in result["rounds"]))
        trace.errorbar(points, values, errors, fmt="o-", capsize=3)
        trace.set(xlabel="high-level points", ylabel="splitting / cm⁻¹")
    instanton_plots.plot(page, study.found)
    return page


def _plot_cut(axis: Any, study: Study) -> None:
    low = study.low if study.low and not study.low.is_unobservable else study.found
    path, low_path = (
        found.rearrangements[found.main_paths[0]].kink for found in (study.found, low)
    )
    plane = Plane.through(study.last.surface, path.positions)
    line, low_line, points = map(
        plane.project, (path.positions, low_path.positions, study.data.positions)
    )
    shown = np.vstack([line, low_line, points])
    margin = 0.12 * np.ptp(shown, axis=0)
    x, y = map(np.linspace, shown.min(axis=0) - margin, shown.max(axis=0) + margin, (21, 15))
    heights = (plane.energies(x, y) - study.found.minimum.energy) / KCAL_PER_MOL
    levels = np.linspace(0, 2 * path.energies.max() / KCAL_PER_MOL, 13).round(2)
    filled = axis.contourf(x, y, heights, np.unique(levels), cmap="Greys", extend="both", alpha=0.6)
    axis.figure.colorbar(filled, label="kcal/mol")
    axis.plot(*line.T, label="corrected")
    if low is study.low:
        axis.plot(*low_line.T, "--", label="low level")
    axis.plot(*points.T, ".", label="chosen")
    axis.set(xlabel="along the path / √u Å", ylabel="across / √u Å")
    axis.legend()
