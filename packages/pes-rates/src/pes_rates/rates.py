"""Rate constants of a reaction, converged in the spacing of the path."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from pes_core import ConvergenceError, Progress
from pes_core.modes import QUANTUM
from pes_core.partition import PLANCK, checked_temperatures, log_rotation, log_vibration
from pes_core.progress import silent
from pes_core.reaction import BarrierlessError, Reaction
from pes_data import FloatArray
from pes_data.units import BOLTZMANN, KCAL_PER_MOL
from pes_rates.large_curvature import LargeCurvature
from pes_rates.profile import Profile, path_profile
from pes_rates.tunnelling import Barrier

_SPACINGS = (0.012, 0.006, 0.003, 0.0015)  # √u Å
_TOLERANCE, _LCG_TOLERANCE, _WORST = 0.01, 0.03, 0.1  # on ln k
_MISSED = 0.03  # the share of a rate that may come from energies below the path's ends


@dataclass(frozen=True)
class Rates:
    """Arrays run over temperatures. Rates are in cm³/s for two reactants, and 1/s for one."""

    reaction: Reaction
    profile: Profile
    temperatures: FloatArray
    tst: FloatArray
    cvt: FloatArray
    bottleneck: FloatArray  # √u Å
    cag: FloatArray  # puts CVT's threshold at the top of the ground-state curve
    kappas: dict[str, FloatArray]  # zct, sct, lct and omt
    reverse_ratio: FloatArray  # reverse over forward
    barrier: Barrier
    product_states: int  # that large-curvature tunnelling reaches
    outside_share: float  # of the large-curvature swath
    error: float = np.inf  # on ln k, from the spacing

    @property
    def rate(self) -> FloatArray:
        """CVT/μOMT."""
        return self.cvt * self.cag * self.kappas["omt"]


def rate_constants(
    reaction: Reaction,
    temperatures: Sequence[float] | FloatArray,
    *,
    coordinates: Sequence[Sequence[int]] | None = (),
    progress: Progress = silent,
) -> Rates:
    """`coordinates` lists bonds, angles and dihedrals by their atoms; by default they are found,
    and None gives Cartesian frequencies."""
    temperatures, last = checked_temperatures(temperatures), None
    for number, spacing in enumerate(_SPACINGS):
        progress("Frequencies and tunnelling", number, number + 2)
        found = _rates_on(reaction, path_profile(reaction, spacing, coordinates), temperatures)
        if last is not None:
            changes = {
                name: float(
                    np.abs(
                        np.log(
                            found.cvt
                            * found.cag
                            * kappa
                            / (last.cvt * last.cag * last.kappas[name])
                        )
                    ).max()
                )
                for name, kappa in found.kappas.items()
            }
            found = replace(found, error=changes["omt"])
            if changes["sct"] < _TOLERANCE and changes["omt"] < _LCG_TOLERANCE:
                return found
        last = found
    if found.error > _WORST:
        raise ConvergenceError(
            f"The rate still changes by {found.error:.0%} when the path's points are doubled. Is "
            "the surface smooth?"
        )
    return found


def _rates_on(reaction: Reaction, profile: Profile, temperatures: FloatArray) -> Rates:
    beta = 1 / (BOLTZMANN * temperatures)
    lowest = max(side.ground_state for side in reaction.sides) - reaction.saddle.energy
    barrier = Barrier.of(profile.arc, profile.adiabatic, lowest)
    if barrier.top <= lowest:
        raise BarrierlessError(
            "The reaction is barrierless once zero-point energy is counted: the ground-state "
            f"curve stays {(lowest - barrier.top) / KCAL_PER_MOL:.2f} kcal/mol below one end."
        )
    log_tst, log_cvt, bottleneck = _variational(reaction, profile, temperatures)
    large = LargeCurvature(reaction, profile, lowest)
    lct, states = large.probabilities()
    chances = {
        "zct": barrier.probabilities(),
        "sct": barrier.probabilities(profile.arc, profile.effective_mass()),
        "lct": lct,
    }
    chances["omt"] = np.maximum(chances["sct"], lct)
    _require_low_ends(reaction, barrier, chances["omt"], temperatures)
    outside = large.outside_share(
        np.exp(
            barrier.log_terms(lct, temperatures)
            - barrier.log_kappa(chances["omt"], temperatures)[:, None]
        )
    )
    log_reactants = reaction.log_reactants(temperatures)
    if (
        max(
            np.abs(log_reactants - log_cvt).max(),
            barrier.log_kappa(chances["omt"], temperatures).max(),
        )
        > 650
    ):
        raise ConvergenceError(f"At {temperatures.min():g} K the rate is too small to represent.")
    return Rates(
        reaction,
        profile,
        temperatures,
        np.exp(log_tst - log_reactants),
        np.exp(log_cvt - log_reactants),
        QUANTUM * bottleneck,
        np.exp(beta * (np.interp(bottleneck, barrier.arc, barrier.heights) - barrier.top)),
        {name: np.exp(barrier.log_kappa(p, temperatures)) for name, p in chances.items()},
        np.exp(log_reactants - reaction.reversed().log_reactants(temperatures)),
        barrier,
        states,
        outside,
    )


def _variational(
    reaction: Reaction, profile: Profile, temperatures: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return ln flux at the saddle and at its least, and where that is."""
    saddle, thermal = int(np.argmin(np.abs(profile.arc))), BOLTZMANN * temperatures
    # A dividing surface needs real frequencies; leaving a mode out would make a false bottleneck.
    unreal = np.flatnonzero(profile.quanta[:, 0] <= 0)
    rows = np.arange(
        unreal[unreal <= saddle].max(initial=-1) + 1,
        unreal[unreal >= saddle].min(initial=len(profile.arc)),
    )
    if len(rows) < 4:
        raise ConvergenceError(
            "A second imaginary mode appears next to the saddle: the path branches there."
        )
    masses, positions = reaction.surface.molecule.masses, profile.positions
    n_axes = positions[0].size - 4 - profile.quanta.shape[1]
    fluxes = np.array(
        [
            log_vibration(profile.quanta[i], temperatures)
            + log_rotation(masses, positions[i], temperatures, n_axes)
            - profile.energies[i] / thermal
            for i in rows
        ]
    ) + np.log(thermal / PLANCK)
    curves = [Barrier.of(profile.arc[rows], -column, 0.0) for column in fluxes.T]
    places = np.array([curve.arc[np.argmax(curve.heights)] for curve in curves])
    if np.any(at_end := np.isin(places, profile.arc[rows[[0, -1]]])):
        raise ConvergenceError(
            f"At {temperatures[at_end][0]:g} K the free energy is highest at the end of the path: "
            "the reaction is barrierless there, or the path does not reach its well."
        )
    return fluxes[saddle - rows[0]], -np.array([curve.top for curve in curves]), places


def _require_low_ends(
    reaction: Reaction, barrier: Barrier, chances: FloatArray, temperatures: FloatArray
) -> None:
    ends = barrier.heights[[0, -1]]
    missed = barrier.quadrature()[0] < ends.max()
    if not missed.any():
        return
    terms = barrier.log_terms(chances, temperatures)[:, missed]
    shares = np.exp(logsumexp(terms, axis=1) - barrier.log_kappa(chances, temperatures))
    if shares.max() > _MISSED:
        side = int(np.argmax(ends))
        cause = (
            "the surface's data end there"
            if reaction.descents[side].is_cut_off
            else "it has flattened out"
        )
        raise ConvergenceError(
            f"The path does not reach the well of {reaction.sides[side].name} ({cause}), and at "
            f"{temperatures[np.argmax(shares)]:g} K the energies below its end matter."
        )
