"""Converges an instanton in temperature, beads and Hessians."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from pes_core import ConvergenceError, Progress
from pes_core.paths import aligned, interpolate
from pes_data import FloatArray, InputError
from pes_data.units import BOLTZMANN, WAVENUMBER
from pes_instanton.hessians import HessianSpline, node_beads
from pes_instanton.kink import Kink, PinnedKinkError, fluctuation_factor
from pes_instanton.relaxation import Chain, relax
from pes_instanton.space import Space, arc_shares

MAX_NUMBERS = 100_000_000  # beads × (3 × atoms)²
MAX_BEADS = 131_072
TOLERANCE = 0.01  # on ln Δ, for each of temperature and beads
_WORST_BEADS, _WORST_TEMPERATURE = 0.15, 0.25  # on ln Δ, for settings that the user fixed
_COARSE_STEP = 0.45  # δ times the highest frequency
_MAX_NODES = 513


class TwoKinksError(ConvergenceError):
    """The path rests in a third well on its way."""


class TooWarmError(ConvergenceError):
    """Imaginary time is too short for the path to reach its wells."""


@dataclass(frozen=True)
class Converged:
    kink: Kink  # the finest that was computed, or the one asked for
    action: float  # extrapolated to infinitely many beads, unless their number was fixed
    phi: float
    error: float  # on ln Δ, from temperature and beads


class Ladder:
    """Solves one rearrangement at one setting after another, each from the last."""

    def __init__(self, space: Space, progress: Progress, rough: bool = False) -> None:
        self._space, self._progress, self._rough = space, progress, rough
        self._spline: HessianSpline | None = None
        self._nodes, self._solved = 25 if rough else 17, 0
        self._most = min(MAX_BEADS, MAX_NUMBERS // len(space.scale) ** 2)

    def check_beads(self, beads: int | None) -> None:
        if beads is not None and not 4 <= beads <= self._most:
            raise InputError(f"Use 4 to {self._most:,} beads, not {beads:,}.")

    def converge(self, kink: Kink, temperature: float | None, beads: int | None) -> Converged:
        """Go on from the ladder's first kink, which is at `temperature` if that is given."""
        if temperature is None:
            kink, colder = self._with_colder(kink)
            while (cooling := abs(_log_ratio(colder, kink))) > TOLERANCE:
                kink, colder = self._with_colder(colder)
            kink = colder
        else:
            cooling = abs(_log_ratio(*self._with_colder(kink)))
            if cooling > _WORST_TEMPERATURE:
                raise ConvergenceError(
                    f"{temperature:g} K is too warm: halving it changes the splitting by "
                    f"{math.expm1(cooling):.0%}. Lower --temperature, or leave it out."
                )
        finer = self.resampled(kink, 2 * len(kink.positions))
        # Errors fall as δ², so a third of the last change is still to come.
        while abs(rest := _log_ratio(finer, kink) / 3) > 1.5 * TOLERANCE:
            kink, finer = finer, self.resampled(finer, 2 * len(finer.positions))
        if beads is None:
            action = finer.action + (finer.action - kink.action) / 3
            phi = finer.phi * (finer.phi / kink.phi) ** (1 / 3)
            return Converged(finer, action, phi, math.hypot(cooling, rest / 4))
        advice = f"Use at least {len(kink.positions)}, or leave --beads out."
        try:
            asked = self.resampled(finer, beads)
        except ConvergenceError as error:
            raise ConvergenceError(f"Too few beads. {error} {advice}") from error
        if (miss := abs(_log_ratio(asked, finer) - rest)) > _WORST_BEADS:
            raise ConvergenceError(f"Too few beads: {beads} leave an error of {miss:.0%}. {advice}")
        return Converged(asked, asked.action, asked.phi, math.hypot(cooling, miss))

    def first(self, end: FloatArray, temperature: float | None) -> Kink:
        """Start from the quartic double well's kink, on a line to the aligned geometry `end`."""
        space, modes = self._space, self._space.minimum.modes
        start, surface = modes.positions, space.surface
        middle = interpolate(surface, start, end, np.array([0.5]))
        chord = np.diff(space.beads(np.array([start, end])), axis=0)[0]
        height = max(float(surface.energy(middle)[0]) - space.minimum.energy, 1e-4)
        shares = (modes.vectors.reshape(len(modes.quanta), -1) @ chord) ** 2 / (chord @ chord)
        softest = max(modes.quanta[shares >= min(0.01, shares.max())].min(), 10 * WAVENUMBER)
        rate = np.clip(np.sqrt(32 * height / (chord @ chord)), softest, modes.quanta.max())
        time = max(16 / rate, 8 / softest) if temperature is None else 1 / (BOLTZMANN * temperature)
        for _ in range(3 if temperature is None else 0):
            try:
                return self._from_line(end, time, rate)
            except TooWarmError:  # the line crosses higher ground than the true path does
                time, rate = 2 * time, rate / 2
        return self._from_line(end, time, rate)

    def _from_line(self, end: FloatArray, time: float, rate: float) -> Kink:
        space, modes = self._space, self._space.minimum.modes
        start, surface = modes.positions, space.surface
        count = self._checked(16 * max(2, math.ceil(time * modes.quanta.max() / _COARSE_STEP / 16)))
        along = (1 + np.tanh(rate * time * ((np.arange(count) + 0.5) / count - 0.5) / 2)) / 2
        # A small bump lets the path leave a symmetry at which the action is not least.
        bump = (
            np.random.default_rng(0).normal(0, 0.01, start.shape)
            * (4 * along * (1 - along))[:, None, None]
        )
        return self._sliding(space.beads(interpolate(surface, start, end, along) + bump), time)

    def following(
        self, guess: FloatArray, temperature: float, spline: HessianSpline | None
    ) -> Kink:
        """Start from the beads (Å) of a kink on a similar surface."""
        self._spline, time = spline, 1 / (BOLTZMANN * temperature)
        beads = self._space.beads(guess)
        try:
            return self._sliding(beads, time)
        except TooWarmError:
            return self._sliding(_padded(beads), 2 * time)

    def _with_colder(self, kink: Kink) -> tuple[Kink, Kink]:
        """Return two kinks of equal δ. The colder needs to slide more freely, so δ may shrink."""
        try:
            return kink, self.cooled(kink)
        except PinnedKinkError:
            kink = self.resampled(kink, 2 * len(kink.positions))
            return kink, self.cooled(kink)

    def cooled(self, kink: Kink) -> Kink:
        """Halve the temperature, keeping δ."""
        beads = self._space.beads(kink.positions)
        return self.solve(_padded(beads), kink.step * self._checked(2 * len(beads)))

    def resampled(self, kink: Kink, count: int) -> Kink:
        beads = self._space.beads(kink.positions)
        return self.solve(_resampled(beads, self._checked(count)), kink.step * len(beads))

    def _sliding(self, beads: FloatArray, time: float) -> Kink:
        """Solve, doubling the beads until the kink slides."""
        for _ in range(3):
            try:
                return self.solve(beads, time)
            except PinnedKinkError:
                beads = _resampled(self._last.beads, self._checked(2 * len(beads)))
        try:
            return self.solve(beads, time)
        except PinnedKinkError as error:
            raise ConvergenceError(
                f"{error} More beads do not help. The temperature may be too high, the barrier "
                "too low, or another minimum may lie between the wells."
            ) from error

    def solve(self, beads: FloatArray, time: float) -> Kink:
        """Relax `beads`, which span `time`, and evaluate them."""
        space, step, temperature = self._space, time / len(beads), 1 / (BOLTZMANN * time)
        self._progress(
            f"Instanton: {len(beads)} beads, {temperature:.3g} K", self._solved, self._solved + 2
        )
        self._solved += 1
        chain = self._last = relax(space, beads, step, self._spline)
        positions = space.positions(chain.beads)
        space.surface.require_inside(
            positions[node_beads(arc_shares(chain.beads), 65)], "The tunnelling path"
        )
        self._require_one_kink(chain, positions, temperature)
        phi = self._phi(chain)
        return Kink(temperature, positions, chain.energies, chain.action, phi, self._spline)

    def _phi(self, chain: Chain) -> float:
        """Double the Hessians until half as many give nearly the same Φ."""
        space = self._space
        # A cubic spline's error is about a sixteenth of that change.
        tolerance = 1e-3 if space.surface.has_analytic_hessian else 0.03

        def phi_from(spline: HessianSpline) -> float:
            hessians = spline.at(space, chain.beads, chain.gradients)
            return fluctuation_factor(chain.beads, hessians, chain.step, space.minimum.modes.quanta)

        previous, spline, nodes = None, None, self._nodes
        while True:
            spline = self._spline = HessianSpline.along(space, chain.beads, nodes, spline)
            is_last = nodes >= min(_MAX_NODES, 2 * len(chain.beads))
            try:
                phi = phi_from(spline)
            except PinnedKinkError:
                if is_last or nodes > max(33, self._nodes):
                    raise
            else:
                if self._rough:
                    return phi
                with contextlib.suppress(PinnedKinkError):
                    previous = previous or phi_from(spline.thinned())
                change = abs(math.log(phi / previous)) if previous else math.inf
                if change < tolerance or (is_last and (change < 0.03 or nodes < _MAX_NODES)):
                    self._nodes = min(nodes, 129)
                    return phi
                if is_last:
                    raise ConvergenceError("The Hessians along the path are not smooth.")
                previous = phi
            nodes = 2 * nodes - 1

    def _require_one_kink(self, chain: Chain, positions: FloatArray, temperature: float) -> None:
        surface, well = self._space.surface, self._space.minimum.positions
        span, drift = (
            np.linalg.norm(
                (aligned(surface, x, positions[0]) - positions[0]).ravel() * self._space.scale
            )
            for x in (positions[-1], well)
        )
        if drift > 0.25 * span or max(chain.energies[[0, -1]]) > 0.1 * chain.energies.max():
            raise TooWarmError(
                f"At {temperature:.3g} K the path does not reach its wells. Lower --temperature."
            )
        inner = chain.energies[np.abs(arc_shares(chain.beads) - 0.5) < 0.35]
        if inner.size and inner.min() < 1e-3 * chain.energies.max():
            raise TwoKinksError(
                "The path passes through a third well as deep as its ends. Name that one as the "
                "second well instead."
            )

    def _checked(self, count: int) -> int:
        if count > self._most:
            raise ConvergenceError(f"The splitting has not converged within {self._most:,} beads.")
        return count


def _log_ratio(a: Kink, b: Kink) -> float:
    """Return ln(Δ_a / Δ_b), without underflow."""
    return b.action - a.action + math.log(b.phi / a.phi) + math.log(a.action / b.action) / 2


def _padded(beads: FloatArray) -> FloatArray:
    """Double the beads by adding some at rest in both wells."""
    return np.pad(beads, ((len(beads) // 2, len(beads) - len(beads) // 2), (0, 0)), "edge")


def _resampled(beads: FloatArray, count: int) -> FloatArray:
    times, wanted = ((np.arange(n) + 0.5) / n for n in (len(beads), count))
    return CubicSpline(times, beads)(np.clip(wanted, times[0], times[-1]))
