"""One round: follow the instanton onto the corrected surface, and choose the next points."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import pes_sample
from pes_cli.commands.selection import Criterion
from pes_cli.console import note
from pes_cli.high_level import HighLevel
from pes_cli.study import write_json
from pes_core import ConvergenceError, Potential, Progress, Surface
from pes_core.uncertainty import Covariance, Functional, Probes
from pes_data import Dataset, FloatArray, PesError, write
from pes_data.units import WAVENUMBER
from pes_instanton import NoBarrierError, Splitting, splitting_sensitivity, tunnelling_splitting
from pes_sample import Wanted
from pes_sample.pools import WIDTHS
from pes_tunnel.correction import KernelCorrection

CANDIDATES = 800
_ROUND_ENDS = (8, 16, 25, 36, 50, 75, 100)
_FEWEST = 16  # below this, the error bar is itself too uncertain to stop on
# The kernel is tuned on the very points that were chosen to shrink its variance. Against known
# splittings, errors were this much larger than the posterior said.
_OPTIMISM = 1.3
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
    rough: Splitting
    error: float  # on ln Δ


class Rounds:
    def __init__(
        self,
        goal: Goal,
        folder: Path,
        high: HighLevel,
        correction: KernelCorrection,
        low: Estimate,
        progress: Progress,
    ) -> None:
        self._goal, self._folder, self._high, self._progress = goal, folder, high, progress
        self._correction, self._latest = correction, low
        self._sensitivity: Functional | None = None
        self._low_outside = low.surface.outside
        self._known: FloatArray = np.empty((0, *low.rough.minimum.positions.shape))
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
        """Move the instanton onto the surface last fitted."""
        surface = self._correction.surface(self.around_path(0, _WIDE).positions)
        last = self._latest.rough
        entry: dict[str, Any] = {"points": self._labelled, "state": self._correction.state}
        try:
            rough = tunnelling_splitting(
                surface, last.minimum.positions, like=last, rough=True, progress=self._progress
            )
            self._sensitivity = splitting_sensitivity(surface, rough)
        except PesError as caught:
            # A correction from few points may be unphysical, and more points then mend it.
            self._failure = caught
            entry["failure"] = type(caught).__name__
            note(f"{self._labelled} points: no instanton yet. {caught}")
        else:
            self._failure = None
            error = _OPTIMISM * self._correction.covariance().variance(self._sensitivity) ** 0.5
            self._latest = Estimate(surface, rough, error)
            entry |= {"rough_cm1": rough.splitting / WAVENUMBER, "relative_error": error}
            note(f"{self._labelled} points: about {entry['rough_cm1']:.3g} cm⁻¹ ± {error:.1%}")
        self.history[number] = entry

    def _is_over(self, number: int) -> bool:
        """Whether the target is met, or the barrier has vanished twice running."""
        if self._failure is None:
            return self._latest.error <= self._goal.target and self._labelled >= _FEWEST
        again = self.history.get(number - 1, {}).get("failure") == NoBarrierError.__name__
        return isinstance(self._failure, NoBarrierError) and again and self._labelled > _FEWEST

    def around_path(self, number: int, widths: tuple[float, ...] = WIDTHS) -> Dataset:
        rough = self._latest.rough
        molecule, count = rough.minimum.modes.molecule, CANDIDATES // len(rough.rearrangements)
        return Dataset.concatenate(
            [
                pes_sample.sample_around_path(
                    kind.kink.positions,
                    kind.kink.local_modes(molecule),
                    count,
                    widths=widths,
                    seed=(self._goal.seed, number, i),
                )
                for i, kind in enumerate(rough.rearrangements)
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
