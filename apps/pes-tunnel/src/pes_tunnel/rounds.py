"""One round: follow the instanton onto the corrected surface, and choose the next points."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import pes_sample
from pes_cli.commands.selection import Criterion
from pes_cli.console import note
from pes_cli.high_level import HighLevel
from pes_cli.study import write_json
from pes_core import ConvergenceError, Potential, Progress, StationaryPoint, Surface
from pes_core.uncertainty import Covariance, Functional, Probes
from pes_data import Dataset, FloatArray, PesError, write
from pes_data.units import WAVENUMBER
from pes_instanton import (
    NoBarrierError,
    NoEquivalentWellError,
    Splitting,
    soft_motions,
    splitting_sensitivity,
    tunnelling_splitting,
)
from pes_sample import Wanted
from pes_sample.pools import WIDTHS
from pes_tunnel.correction import KernelCorrection

CANDIDATES = 800
_ROUND_ENDS = (8, 16, 25, 36, 50, 75, 100)
_FEWEST = 16  # below this, the error bar is itself too uncertain to stop on
# The kernel is tuned on the very points that were chosen to shrink its variance. Against known
# splittings, errors were this much larger than the posterior said.
OPTIMISM = 1.3
_ABOUT_SOFT_MOTIONS = (0.15,)  # zero-point widths
_WIDE = (1.0, 3.0)  # zero-point widths, within which a path may move in one round


@dataclass(frozen=True)
class Goal:
    budget: int
    target: float  # relative error
    select: Criterion
    seed: int


@dataclass(frozen=True)
class Estimate:
    surface: Surface
    minimum: StationaryPoint
    rough: Splitting | None  # None if the surface has no instanton
    error: float = math.inf  # on ln Δ

    @property
    def is_promising(self) -> bool:
        return self.rough is not None and not self.rough.is_unobservable


class Rounds:
    def __init__(
        self,
        goal: Goal,
        folder: Path,
        high: HighLevel,
        correction: KernelCorrection,
        low: Estimate,
        named: Mapping[str, Any],
        progress: Progress,
    ) -> None:
        """`named` holds the wells and paths that the user gave."""
        self._named = named
        self._has_searched = False
        self._goal, self._folder, self._high, self._progress = goal, folder, high, progress
        self._correction, self._latest = correction, low
        self._sensitivity: Functional | None = None
        self._low_outside = low.surface.outside
        self._known: FloatArray = np.empty((0, *low.minimum.positions.shape))
        self.spent, self._labelled = 0, 0
        self.history: dict[int, dict[str, Any]] = {}
        self._failure: PesError | None = None  # of the last round
        self._fitted: Potential | None = None

    def label(self, wanted: Dataset) -> Dataset:
        self.spent += len(wanted)
        self._known = np.concatenate([self._known, wanted.positions])
        return self._high.label(wanted)

    def fit(self, data: Dataset) -> Potential:
        write(self._folder / "data.h5", data)
        return self._fit(data)

    def _fit(self, data: Dataset) -> Potential:
        # Each fit tunes the kernel further, so the same points must not be fitted twice.
        if self._fitted is None or len(data) != self._labelled:
            self._labelled = len(data)
            self._fitted = self._correction.fit(data)
        return self._fitted

    def recall(self, data: Dataset, number: int, _: str) -> bool:
        """Fit an earlier round and follow its instanton again, since the next starts from both."""
        self._fit(data)
        self._follow(number)
        return self._is_over(number)

    def observe(self, _: Potential, number: int) -> Estimate | Wanted:
        if number not in self.history:
            self._follow(number)
        write_json(self._folder / "rounds.json", {str(n): row for n, row in self.history.items()})
        covariance = self._correction.covariance()
        wanted = None if self._is_over(number) else self.choose(covariance, number + 1)
        if wanted is None and self._failure:
            raise ConvergenceError(
                f"At the high level, from {self._labelled} points: {self._failure}"
            )
        return wanted or self._latest

    def _follow(self, number: int) -> None:
        """Move the instanton onto the surface last fitted, and now and then look for others."""
        entry: dict[str, Any] = {"points": self._labelled}
        try:
            if self._latest.is_promising:
                region = self.around_path(0, _WIDE).positions
                self._solve(self._correction.surface(region), search=False)
            is_last = self._has_met_target() or self.spent >= self._goal.budget
            is_due = self._labelled >= _FEWEST and not self._has_searched
            if is_last or is_due or not self._latest.is_promising:
                self._solve(self._correction.unbounded_surface(), search=True)
                self._has_searched = self._labelled >= _FEWEST
        except PesError as caught:
            # A correction from few points may be unphysical, and more points then mend it.
            self._failure = caught
            entry["failure"] = type(caught).__name__
            note(f"{self._labelled} points: no instanton yet. {caught}")
        else:
            self._failure = None
            assert self._latest.rough is not None
            value = self._latest.rough.splitting / WAVENUMBER
            entry |= {"rough_cm1": value, "relative_error": self._latest.error}
            note(f"{self._labelled} points: about {value:.3g} cm⁻¹ ± {self._latest.error:.1%}")
        self.history[number] = entry | {"state": self._correction.state}

    def _solve(self, surface: Surface, search: bool) -> None:
        last = self._latest
        rough = tunnelling_splitting(
            surface,
            last.minimum.positions,
            **self._named,
            like=last.rough if last.is_promising else None,
            search_again=search,
            rough=True,
            progress=self._progress,
        )
        self._latest = Estimate(surface, rough.minimum, rough)
        if self._correction.widen(rough.symmetry):
            self._solve(self._correction.unbounded_surface(), search=False)
            return
        self._sensitivity = splitting_sensitivity(surface, rough)
        error = OPTIMISM * self._correction.covariance().variance(self._sensitivity) ** 0.5
        self._latest = Estimate(surface, rough.minimum, rough, error)

    def _has_met_target(self) -> bool:
        return self._latest.error <= self._goal.target and self._labelled >= _FEWEST

    def _is_over(self, number: int) -> bool:
        """Whether the target is met, or the wells or their barrier are missing twice running."""
        if self._failure is None:
            return self._has_met_target()
        again = self.history.get(number - 1, {}).get("failure") == type(self._failure).__name__
        is_missing = isinstance(self._failure, NoBarrierError | NoEquivalentWellError)
        return is_missing and again and self._labelled > _FEWEST

    def _is_scouting(self) -> bool:
        """Where the low level shows nothing to measure, the first points go to its soft motions."""
        latest = self._latest
        is_early = self.spent < _FEWEST and bool(soft_motions(latest.minimum))
        return latest.rough is None or (is_early and not latest.is_promising)

    def around_path(self, number: int, widths: tuple[float, ...] = WIDTHS) -> Dataset:
        latest = self._latest
        if latest.rough is None or self._is_scouting():
            paths = [(path, [latest.minimum.modes]) for path in soft_motions(latest.minimum)]
            widths = _ABOUT_SOFT_MOTIONS
        else:
            molecule = latest.minimum.modes.molecule
            kinks = [one.kink for one in latest.rough.rearrangements]
            paths = [(kink.positions, kink.local_modes(molecule)) for kink in kinks]
        count = CANDIDATES // len(paths)
        return Dataset.concatenate(
            [
                pes_sample.sample_around_path(
                    path, modes, count, widths=widths, seed=(self._goal.seed, number, i)
                )
                for i, (path, modes) in enumerate(paths)
            ]
        )

    def choose(self, covariance: Covariance | None, number: int) -> Wanted | None:
        """Return the next round's geometries, or None if the budget or the pool is spent."""
        goal, latest = self._goal, self._latest
        end = next((n for n in _ROUND_ENDS if n > self.spent), self.spent + 50)
        if self.spent >= goal.budget:
            return None
        pool = self._high.candidates(self.around_path(number), self._known)
        pool = pool[~self._low_outside(pool.positions)] if len(pool) else pool
        count = min(min(end, goal.budget) - self.spent, len(pool))
        if not count:
            return None
        if latest.rough is None or self._is_scouting():
            chosen = pes_sample.select_farthest(pool.positions, count, self._known)
            return Wanted(pool[chosen], "soft motions")
        if goal.select is Criterion.splitting and covariance is not None:
            target = self._sensitivity or splitting_sensitivity(latest.surface, latest.rough)
            probes = Probes.of_labels(pool.positions, self._high.has_forces)
            chosen = pes_sample.select_by_variance(
                covariance, probes, [target], count, self._progress
            )
        elif goal.select is Criterion.disagreement and number:
            spread = self._correction.committee(goal.seed)
            chosen = pes_sample.select_by_disagreement(spread, pool.positions, count)
        else:
            chosen = pes_sample.select_farthest(
                pool.positions, count, self._known, latest.rough.symmetry
            )
        return Wanted(pool[chosen], goal.select.value)
