"""Rate constants."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pes_cli.console import Rows
from pes_core.cuts import Plane
from pes_core.modes import QUANTUM
from pes_data.units import BOHR, KCAL_PER_MOL, WAVENUMBER
from pes_instanton import InstantonRate, crossover_temperature
from pes_rates import Rates, fit_arrhenius

if TYPE_CHECKING:
    from pes_cli.report import Report

_UNITS = {"per_s": "s⁻¹", "cm3_s": "cm³ s⁻¹"}


def unit(rates: Rates, side: int = 0) -> str:
    return "per_s" if len(rates.reaction.sides[side].species) == 1 else "cm3_s"


def keys(rates: Rates) -> dict[str, Any]:
    reaction, u = rates.reaction, unit(rates)
    (reactants, products), saddle = reaction.sides, reaction.saddle
    lists = {
        "temperatures_k": rates.temperatures,
        f"tst_{u}": rates.tst,
        f"cvt_{u}": rates.cvt,
        "bottleneck_bohr": rates.bottleneck / BOHR,
        "cag": rates.cag,
        **{f"kappa_{name}": kappa for name, kappa in rates.kappas.items()},
        f"rate_{u}": rates.rate,
        f"reverse_rate_{unit(rates, 1)}": rates.rate * rates.reverse_ratio,
    }
    fits = {}
    if len(set(rates.temperatures)) > 2:
        for name, way, values in (
            ("forward", reaction, rates.rate),
            ("reverse", reaction.reversed(), rates.rate * rates.reverse_ratio),
        ):
            fit = fit_arrhenius(way, rates.temperatures, values)
            fits[name] = {
                "a_cm_mol_s": fit.a,
                "n": fit.n,
                "ea_cal_mol": fit.activation,
                "worst_miss": fit.worst_miss,
                "chemkin": fit.chemkin(),
                "cantera": fit.cantera(),
            }
    return {
        "reaction": reaction.name,
        "units": [u, unit(rates, 1)],
        "symmetry_numbers": list(reaction.symmetry_numbers),
        "barrier_kcal_mol": (saddle.energy - reactants.energy) / KCAL_PER_MOL,
        "adiabatic_barrier_kcal_mol": (saddle.energy + rates.barrier.top - reactants.ground_state)
        / KCAL_PER_MOL,
        "reaction_energy_kcal_mol": (products.energy - reactants.energy) / KCAL_PER_MOL,
        "imaginary_frequency_cm1": float(saddle.modes.wavenumbers[0]),
        "crossover_temperature_k": crossover_temperature(saddle),
        **{name: values.tolist() for name, values in lists.items()},
        "lct_product_states": rates.product_states,
        "convergence_error": rates.error,
        "outside_share": rates.outside_share,
        "imaginary_modes": [
            {
                "from_bohr": s.start / BOHR,
                "to_bohr": s.end / BOHR,
                "largest_cm1": s.largest / WAVENUMBER,
            }
            for s in rates.profile.imaginary_stretches()
        ],
        "arrhenius": fits,
    }


def instanton_keys(rates: Rates, found: Sequence[InstantonRate | None]) -> dict[str, Any]:
    return {
        f"instanton_{unit(rates)}": [one and one.rate for one in found],
        "instanton_action": [one and one.action for one in found],
    }


def isotope_effects(light: Rates, others: Mapping[str, Rates]) -> list[dict[str, Any]]:
    return [
        {
            "isotopes": text,
            "reaction": heavy.reaction.name,
            "kie": (light.rate / heavy.rate).tolist(),
            "kie_tst": (light.tst / heavy.tst).tolist(),
        }
        for text, heavy in others.items()
    ]


def headline(result: dict[str, Any]) -> str:
    i, u = int(np.argmin(np.abs(np.array(result["temperatures_k"]) - 300))), result["units"][0]
    return f"{result[f'rate_{u}'][i]:.3g} {_UNITS[u]} at {result['temperatures_k'][i]:g} K"


def imaginary_warning(result: dict[str, Any]) -> str:
    places = "; ".join(
        "up to {largest_cm1:.0f}i cm⁻¹ from s = {from_bohr:.2f} to {to_bohr:.2f} bohr".format(
            **stretch
        )
        for stretch in result["imaginary_modes"]
    )
    return places and (
        f"Modes across the path turn imaginary: {places}. There they add no zero-point energy, "
        "and no dividing surface is placed."
    )


def tables(result: dict[str, Any]) -> list[Rows]:
    u, back = result["units"]
    facts = [
        (
            "reaction",
            "{reaction}; {symmetry_numbers[0]:g} equivalent saddles, {symmetry_numbers[1]:g} "
            "in reverse",
        ),
        (
            "barrier",
            "{barrier_kcal_mol:.3f} kcal/mol; {adiabatic_barrier_kcal_mol:.3f} with zero-point "
            "energy",
        ),
        ("reaction energy", "{reaction_energy_kcal_mol:.3f} kcal/mol"),
        (
            "unstable mode",
            "{imaginary_frequency_cm1:.1f} cm⁻¹; crossover at {crossover_temperature_k:.0f} K",
        ),
        ("rates", f"in {_UNITS[u]}, and {_UNITS[back]} in reverse; k is CVT/μOMT"),
    ]
    facts = [(name, text.format(**result)) for name, text in facts]
    facts += [("caution", warning) for warning in [imaginary_warning(result)] if warning]
    names = {
        "T / K": "temperatures_k", "TST": f"tst_{u}", "CVT": f"cvt_{u}", "κ ZCT": "kappa_zct",
        "κ SCT": "kappa_sct", "κ LCG4": "kappa_lct", "κ μOMT": "kappa_omt", "k": f"rate_{u}",
        "± k": f"rate_error_{u}", "k reverse": f"reverse_rate_{back}",
        "instanton": f"instanton_{u}",
    }  # fmt: skip
    columns = {title: result[key] for title, key in names.items() if key in result}
    columns |= {f"KIE {e['isotopes']}": e["kie"] for e in result.get("isotope_effects", ())}
    values = [["-" if x is None else f"{x:.4g}" for x in row] for row in zip(*columns.values())]
    fits = [
        (f"{way} Chemkin fit", fit["chemkin"], f"off by up to {fit['worst_miss']:.0%}")
        for way, fit in result["arrhenius"].items()
    ]
    return [facts, [list(columns), *values], fits]


def fill(page: "Report", result: dict[str, Any], surfaces: Mapping[str, Rates]) -> None:
    """`result` is of the last of `surfaces`."""
    facts, values, fits = tables(result)
    page.table(facts)
    page.table(values, header=True)
    page.section("Arrhenius plot")
    with page.plots(1, "Solid: CVT/μOMT. Dotted: TST.") as (axis,):
        for name, rates in surfaces.items():
            order = np.argsort(rates.temperatures)
            (line,) = axis.semilogy(
                1000 / rates.temperatures[order], rates.rate[order], "o-", label=name
            )
            axis.semilogy(
                1000 / rates.temperatures[order], rates.tst[order], ":", color=line.get_color()
            )
        axis.set(xlabel="1000 K / T", ylabel=f"k / {_UNITS[result['units'][0]]}")
        axis.legend()
    page.table(
        [
            *fits,
            *(
                (f"{way} Cantera fit", fit["cantera"], "")
                for way, fit in result["arrhenius"].items()
            ),
        ]
    )
    page.section("The path")
    with page.plots(3, "Along the minimum-energy path; energies are from the reactants'.") as axes:
        for number, (name, rates) in enumerate(surfaces.items()):
            profile, reaction = rates.profile, rates.reaction
            s, height = (
                profile.arc * QUANTUM / BOHR,
                reaction.saddle.energy - reaction.sides[0].energy,
            )
            axes[0].plot(s, (profile.energies + height) / KCAL_PER_MOL, label=name)
            axes[1].plot(s, (profile.adiabatic + height) / KCAL_PER_MOL)
            axes[2].plot(s, profile.quanta / WAVENUMBER, color=f"C{number}", linewidth=0.8)
        for axis, label in zip(
            axes, ("V / kcal mol⁻¹", "V + zero point / kcal mol⁻¹", "frequencies / cm⁻¹")
        ):
            axis.set(xlabel="s / bohr", ylabel=label, xlim=(max(s[0], -3), min(s[-1], 3)))
        axes[0].legend()
    with page.plots(
        len(surfaces), "The surface in the plane of the path about its saddle."
    ) as axes:
        near = rates.profile.positions[np.abs(s) < 1.2]
        plane = Plane.through(rates.reaction.surface, near)
        for axis, (name, one) in zip(axes, surfaces.items()):
            _contours(
                axis, Plane(one.reaction.surface, plane.origin, plane.axes), near, one, height
            )
            axis.set_title(name)


def _contours(axis: Any, plane: Plane, near: np.ndarray, rates: Rates, height: float) -> None:
    shown = plane.project(near)
    x, y = map(np.linspace, shown.min(axis=0) - 0.12, shown.max(axis=0) + 0.12, (25, 19))
    heights = (plane.energies(x, y) - rates.reaction.sides[0].energy) / KCAL_PER_MOL
    filled = axis.contourf(
        x,
        y,
        heights,
        np.linspace(0, 2.5 * height / KCAL_PER_MOL, 16),
        cmap="Greys",
        extend="both",
        alpha=0.7,
    )
    axis.figure.colorbar(filled, label="kcal/mol", format="%.0f")
    axis.plot(*plane.project(rates.profile.positions[np.abs(rates.profile.arc) * QUANTUM < 0.7]).T)
    axis.plot(*plane.project(rates.reaction.saddle.positions[None]).T, "x")
    axis.set(
        xlim=x[[0, -1]], ylim=y[[0, -1]], xlabel="along the path / √u Å", ylabel="across / √u Å"
    )
