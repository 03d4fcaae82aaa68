"""The study's result as JSON keys, a table and a report."""

import math
from typing import Any

from pes_cli.console import Rows
from pes_cli.report import Report
from pes_cli.views import dmc, errors
from pes_core import prediction_errors
from pes_data.units import WAVENUMBER
from pes_zpe.study import Study


def keys(study: Study) -> dict[str, Any]:
    state, correction = study.refined.result
    return dmc.keys(state) | {
        "level": study.level,
        "zpe_cm1": (state.energy + correction.shift - study.minimum.energy) / WAVENUMBER,
        "zpe_error_cm1": math.hypot(state.error, correction.error) / WAVENUMBER,
        "harmonic_zpe_cm1": study.minimum.modes.zero_point_energy / WAVENUMBER,
        "minimum_energy_ev": study.minimum.energy,
        "fit_correction_cm1": correction.shift / WAVENUMBER,
        "fit_error_cm1": correction.error / WAVENUMBER,
        "fit_rms_cm1": correction.rms / WAVENUMBER,
        "order": study.fit.model.order,
        "terms": study.fit.model.basis.n_terms,
        "rounds": len(study.refined.rounds),
        "labels": study.labels,
        "failed_labels": study.failed_labels,
    }


def table(result: dict[str, Any]) -> Rows:
    rows = [
        ("fit", "order {order}, {terms:,} terms, {fit_rms_cm1:.1f} cm⁻¹ rms over |ψ|²"),
        ("fit correction", "{fit_correction_cm1:+.1f} ± {fit_error_cm1:.1f} cm⁻¹ (applied)"),
        ("labels", "{labels:,} in {rounds} rounds and a check; {failed_labels} failed"),
        ("level", "{level}"),
    ]
    return [*dmc.table(result), *((name, text.format(**result)) for name, text in rows)]


def report(study: Study, result: dict[str, Any]) -> Report:
    state, correction = study.refined.result
    page = Report(f"Zero-point energy of {result['formula']}", dmc.headline(result))
    page.table(table(result))
    page.section(
        "The fit",
        "The error bar is one standard deviation. It covers the diffusion Monte Carlo and the fit, "
        "not the level of theory. The fit is checked on fresh labels drawn from the ground state, "
        "and their mean difference is added to the energy.",
    )
    check = prediction_errors(study.fit.model, correction.labelled)
    errors.plot(page, {"training": study.fit.train, "ground state (not fitted)": check})
    rounds = [
        (i, r.reason, r.labelled, r.wanted - r.labelled) for i, r in enumerate(study.refined.rounds)
    ]
    page.table([("round", "geometries", "labelled", "failed"), *rounds], header=True)
    dmc.plot(page, state)
    page.section("Harmonic frequencies", "In cm⁻¹, at each surface's own minimum.")
    pairs = zip(study.minimum.modes.wavenumbers, state.minimum.modes.wavenumbers)
    rows = [(i, f"{exact:.1f}", f"{fitted:.1f}") for i, (exact, fitted) in enumerate(pairs)]
    page.table([("mode", "method", "fit"), *rows], header=True)
    return page
