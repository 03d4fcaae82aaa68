"""One round: rates on the corrected surface, and the points that would improve them most."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pes_cli.console import note
from pes_cli.study import write_json
from pes_core import GeometryError, Potential, Progress, Surface
from pes_core.uncertainty import Covariance, Functional, Probes
from pes_data import Dataset, FloatArray, PesError, write
from pes_qct import Conditions, run_trajectories
from pes_rates import Rates, rate_sensitivities
from pes_react.correction import PolynomialCorrection
from pes_sample import Wanted, select_by_variance, select_farthest
from pes_sample.reactive import sample_reaction, sample_tube
from pes_sample.sampling import atoms_apart

_CANDIDATES, _FOR_RATES, _ENCOUNTERS, _ELSEWHERE = 400, 70, 130, 100
_TRIAL_TRAJECTORIES, _HOTTEST = 3000, 3000
_HARDER = 1.25  # trial collisions find holes that those asked for would rarely meet
# Points are chosen for these temperatures (K), whichever are asked for, so that one set of costly
# labels serves them all.
_STEERING = np.array([200.0, 250, 300, 400, 500, 700, 1000, 1500, 2000])
_LAST_ROUND_WITHOUT_RATES = 3


@dataclass(frozen=True)
class Goal:
    budget: int
    target: float  # on ln k
    energy: float  # eV, the highest collision energy that the surface must serve
    seed: int


@dataclass(frozen=True)
class Estimate:
    rates: Rates
    error: FloatArray  # on ln k
    is_settled: bool


@dataclass(frozen=True)
class _Verdict:
    """What one round's surface gives."""

    rates: Rates
    targets: list[Functional]  # d ln k at each temperature
    covariance: Covariance | None
    error: FloatArray  # on ln k, without the polynomial's misfit
    is_steady: bool


@dataclass
class Rounds:
    goal: Goal
    folder: Path
    correction: PolynomialCorrection
    label_high: Callable[[Dataset], Dataset]
    bind: Callable[[Potential], Surface]
    rates_on: Callable[[Surface, Rates], Rates]
    rates_at: Callable[[Rates, FloatArray], Rates]  # the same reaction at other temperatures
    latest: Rates
    progress: Progress
    spent: int = 0
    history: dict[int, dict[str, Any]] = field(default_factory=dict)
    _verdicts: dict[int, _Verdict | PesError] = field(default_factory=dict)

    def first(self) -> Wanted:
        goal = self.goal
        data = sample_reaction(
            self.latest.reaction,
            goal.budget // 2,
            energy=goal.energy,
            seed=goal.seed,
            progress=self.progress,
        )
        return Wanted(data[: goal.budget], "the low level's reaction")

    def label(self, wanted: Dataset) -> Dataset:
        self.spent += len(wanted)
        return self.label_high(wanted)

    def fit(self, data: Dataset) -> Potential:
        write(self.folder / "data.h5", data)
        self._data, model = data, self.correction.fit(data)
        model.save(self.folder / "model.h5")
        return model

    def recall(self, data: Dataset, number: int, _: str) -> bool:
        """Fit and judge an earlier round again: the order, the path and the error build on it."""
        self._data = data
        surface = self.bind(self.correction.fit(data))
        verdict = self._verdict(surface, number)
        if isinstance(verdict, PesError) or not verdict.is_steady:
            return False
        return not self._trial_collisions(surface, (self.goal.seed, number + 1))[2]

    def _verdict(self, surface: Surface, number: int) -> _Verdict | PesError:
        if number not in self._verdicts:
            try:
                self.latest = self.rates_on(surface, self.latest)
            except PesError as failure:
                self._verdicts = {number: failure}
            else:
                self._verdicts = {number: self._judged(self.latest, number)}
        return self._verdicts[number]

    def _judged(self, rates: Rates, number: int) -> _Verdict:
        targets, covariance = rate_sensitivities(rates), self.correction.covariance()
        logs = {f"{t:g}": float(np.log(k)) for t, k in zip(rates.temperatures, rates.rate)}
        self.history[number] = {"points": len(self._data), "log_rates": logs}
        # The polynomial's misfit is not noise, so its variance alone would flatter it.
        recent = [self.history.get(number - back, {}).get("log_rates", {}) for back in (1, 2)]
        changes = np.array(
            [[abs(old.get(t, np.inf) - value) for t, value in logs.items()] for old in recent]
        )
        spread = np.sqrt([covariance.variance(target) for target in targets]) if covariance else 0.0
        error = np.hypot(spread, np.max(changes, axis=0, where=np.isfinite(changes), initial=0))
        is_steady = bool(np.isfinite(changes).all() and error.max() <= self.goal.target)
        return _Verdict(rates, targets, covariance, error, is_steady)

    def _steering_targets(self, verdict: _Verdict) -> list[Functional]:
        targets = verdict.targets
        if not np.array_equal(verdict.rates.temperatures, _STEERING):
            # Where the theory fails at one of them, those asked for have to serve.
            with suppress(PesError):
                targets = rate_sensitivities(self.rates_at(verdict.rates, _STEERING))
        return targets[:: 1 + len(targets) // 4]

    def _without_rates(self, failure: PesError, number: int, room: int) -> Wanted:
        """The correction may still be too rough; more points about the last good path mend it."""
        if room <= 0 or number > _LAST_ROUND_WITHOUT_RATES:
            raise PesError(
                f"On the corrected surface, from {len(self._data)} points: {failure}"
            ) from failure
        note(f"{len(self._data):,} points: no rates yet. {failure}")
        culprits = (
            failure.positions[:50]
            if isinstance(failure, GeometryError)
            else self._data.positions[:0]
        )
        tube = sample_tube(self.latest.reaction, 150, (self.goal.seed, number + 1))
        return self._wanted([self._region("stray", culprits), tube], room)

    def observe(self, potential: Potential, number: int) -> Estimate | Wanted:
        goal, surface, room = self.goal, self.bind(potential), self.goal.budget - self.spent
        seed = (goal.seed, number + 1)
        verdict = self._verdict(surface, number)
        if isinstance(verdict, PesError):
            return self._without_rates(verdict, number, room)
        write_json(self.folder / "rounds.json", {str(n): row for n, row in self.history.items()})
        rates, covariance = verdict.rates, verdict.covariance
        # More points do not cut the misfit.
        error = np.hypot(verdict.error, self.correction.misfit(verdict.targets))
        strays, encounters, holes = self._trial_collisions(surface, seed)
        note(
            f"{len(self._data):,} points: k({rates.temperatures[0]:g} K) = {rates.rate[0]:.3g} "
            f"± {error[0]:.0%}; {holes} trajectories in holes"
        )
        is_settled = verdict.is_steady and not holes
        if is_settled or room <= 0:
            return Estimate(rates, error, is_settled)

        pool = sample_tube(rates.reaction, _CANDIDATES, seed)
        if covariance is None:
            chosen = select_farthest(pool.positions, _FOR_RATES)
        else:
            probes = Probes.of_labels(pool.positions, bool(self._data.has_forces.any()))
            chosen = select_by_variance(
                covariance, probes, self._steering_targets(verdict), _FOR_RATES, self.progress
            )
        wide = sample_reaction(
            rates.reaction, _CANDIDATES, energy=goal.energy, seed=goal.seed + 1000 * (number + 1)
        )
        wide = wide[np.isin(wide.columns["region"], ("around", "swath", "trajectory"))]
        wide = Dataset.concatenate(
            [wide.with_columns(trajectory=None), self._region("stray", strays)]
        )
        doubt = (
            covariance.energy_spread(wide.positions)
            if covariance
            else surface.outside(wide.positions)
        )
        return self._wanted(
            [
                pool[chosen],
                self._region("encounter", encounters),
                wide[np.argsort(-1.0 * doubt, kind="stable")[:_ELSEWHERE]],
            ],
            room,
        )

    def _trial_collisions(
        self, surface: Surface, seed: tuple[int, int]
    ) -> tuple[FloatArray, FloatArray, int]:
        """Return geometries at which hard collisions are hottest or leave the data, some of those
        that react, and how many blow up."""
        reactants = self.latest.reaction.sides[0]
        if len(reactants.species) == 1 or surface.is_costly:
            return self._data.positions[:0], self._data.positions[:0], 0
        conditions = Conditions(
            collision_energy=_HARDER * self.goal.energy,
            b_max=2.0,
            max_time=500,
            seed=1000 * seed[0] + seed[1],
        )
        done = run_trajectories(
            surface, reactants.positions, conditions, _TRIAL_TRAJECTORIES, strict=False
        )
        assert done.strays is not None and done.encounters is not None and done.head_on is not None
        hottest = done.head_on[np.argsort(-surface.energy(done.head_on))[:_HOTTEST]]
        return (
            np.concatenate([done.strays, hottest]),
            np.random.default_rng(seed).permutation(done.encounters)[:_ENCOUNTERS],
            done.counts()["drifting"],
        )

    def _region(self, name: str, positions: FloatArray) -> Dataset:
        kept = positions[atoms_apart(positions)] if len(positions) else positions
        return Dataset.from_arrays(self._data.molecule, kept).with_columns(region=name)

    def _wanted(self, parts: list[Dataset], room: int) -> Wanted:
        return Wanted(
            Dataset.concatenate(parts)[:room], "where the rates and trajectories are least sure"
        )
