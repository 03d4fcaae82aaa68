"""A tunnelling splitting."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pes_cli.console import Rows
from pes_cli.views.paths import changing_coordinates, plot_profile
from pes_data.units import HARTREE, HBAR, KCAL_PER_MOL, WAVENUMBER
from pes_instanton import Splitting

if TYPE_CHECKING:
    from pes_cli.report import Report

ERROR_MEANING = (
    "one standard deviation; it covers the fit and convergence, "
    "not instanton theory or the level of theory"
)


def keys(found: Splitting) -> dict[str, Any]:
    """The first rearrangement's figures also stand at the top level."""
    kinds = [
        {
            "one_path_splitting_cm1": kind.splitting / WAVENUMBER,
            "action": kind.action,
            "phi_au": kind.phi * HARTREE,
            "barrier_kcal_mol": kind.barrier and kind.barrier / KCAL_PER_MOL,
            "temperature_k": kind.kink.temperature,
            "beads": len(kind.kink.positions),
            "equivalent_paths": round(counts[0].max()),
            "permutation": kind.well.operation and list(kind.well.operation.order),
        }
        for kind, counts in zip(found.rearrangements, found.path_counts)
    ]
    return {
        "molecule": str(found.minimum.modes.molecule),
        "splitting_cm1": found.splitting / WAVENUMBER,
        "convergence_error_cm1": found.error / WAVENUMBER,
        **kinds[0],
        "levels_cm1": (found.levels / WAVENUMBER).tolist(),
        "rearrangements": kinds,
    }


def headline(result: dict[str, Any]) -> str:
    error = f" ± {result['splitting_error_cm1']:.2g}" if "splitting_error_cm1" in result else ""
    return f"{result['splitting_cm1']:.4g}{error} cm⁻¹"


def table(result: dict[str, Any]) -> Rows:
    barrier, levels = result["barrier_kcal_mol"], result["levels_cm1"]
    rows = [
        ("molecule", result["molecule"]),
        ("splitting", headline(result)),
        (
            "convergence error",
            f"{result['convergence_error_cm1']:.2g} cm⁻¹ (beads and temperature only)",
        ),
        ("action", f"{result['action']:.5g} ħ"),
        ("fluctuation factor Φ", f"{result['phi_au']:.5g} a.u."),
        ("barrier", f"{barrier:.4f} kcal/mol" if barrier else "no saddle found near the path"),
        ("finest path", "{beads} beads at {temperature_k:.3g} K".format(**result)),
    ]
    if "splitting_error_cm1" in result:
        rows.insert(2, ("error bar", ERROR_MEANING))
    if len(levels) > 2 or result["equivalent_paths"] > 1:
        shown = " ".join(f"{level:.4g}" for level in levels[:24]) + " ..." * (len(levels) > 24)
        rows.append((f"levels of {len(levels)} wells", f"{shown} cm⁻¹"))
        rows.append(("equivalent paths", f"{result['equivalent_paths']} between two wells"))
    return rows


def rearrangements(result: dict[str, Any]) -> Rows:
    rows = [
        (
            kind["permutation"],
            f"{kind['action']:.4g}",
            f"{kind['one_path_splitting_cm1']:.4g}",
            kind["equivalent_paths"],
        )
        for kind in result["rearrangements"]
    ]
    return (
        [("rearrangement", "action", "Δ of one path / cm⁻¹", "paths"), *rows]
        if len(rows) > 1
        else []
    )


def plot(report: "Report", found: Splitting) -> None:
    molecule = found.minimum.modes.molecule
    for number, kind in enumerate(found.rearrangements):
        report.section("The instanton" + f" {number + 1}" * (len(found.rearrangements) > 1))
        kink = kind.kink
        links = np.sqrt(np.sum(np.diff(kink.positions, axis=0) ** 2, axis=2) @ molecule.masses)
        arc = np.concatenate([[0], np.cumsum(links)])
        plot_profile(report, molecule, arc - arc[-1] / 2, kink.positions, kink.energies)
        times = HBAR * kink.step * (np.arange(len(arc)) - len(arc) / 2)
        with report.plots(1, "The same path in imaginary time. Both ends must be at rest.") as (
            axis,
        ):
            for coordinate in changing_coordinates(kink.positions, 2):
                axis.plot(times, coordinate(kink.positions), label=coordinate.name(molecule))
            axis.set(xlabel="imaginary time / fs", ylabel="Å")
            axis.legend()
