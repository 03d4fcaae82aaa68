"""What a stored model's labels say about its error, factorising no more of them than is needed."""

from functools import cached_property

import numpy as np

from pes_core.uncertainty import Covariance, Functional, Probes
from pes_data import FloatArray, IntArray
from pes_gdml.labels import Labels, Noise
from pes_gdml.neighbours import nearest_frames
from pes_gdml.posterior import Posterior
from pes_gdml.predictor import Expansion
from pes_gdml.process import Process

EXACT_UP_TO_ROWS = 6000  # 290 MB, and two seconds of one core
_SAME_NEIGHBOURS = 0.9  # With this share of the wanted frames, the last factorisation serves again.


class Evidence:
    """The labels behind a posterior `mean`, and their factorisations."""

    def __init__(self, mean: Expansion, labels: Labels, noise: Noise) -> None:
        self._mean = mean
        self._labels = labels
        self.noise = noise
        self._last: tuple[IntArray, Process] | None = None

    @cached_property
    def whole(self) -> Process:
        return Process(self._mean.kernel, self._labels, self.noise)

    def near(self, positions: FloatArray) -> Process:
        """Condition on the labels near `positions`, in the model's atom order, or on all if they
        are few. Leaving labels out can only widen a posterior."""
        if len(self._labels.values) <= EXACT_UP_TO_ROWS:
            return self.whole
        frames = nearest_frames(self._mean.kernel, self._labels, positions)
        if self._last is None or np.isin(frames, self._last[0]).mean() < _SAME_NEIGHBOURS:
            self._last = None  # to free its matrix first
            labels = self._labels.of_frames(frames)
            self._last = frames, Process(self._mean.kernel, labels, self.noise)
        return self._last[1]

    @cached_property
    def misfit(self) -> float:
        """`whole.misfit`, without the factorisation: χ² is the labels times their coefficients."""
        coefficients = self._mean.coefficients(self._labels.sites)
        return abs(float(self._labels.values @ coefficients)) / len(coefficients) + 1e-300


class StoredPosterior(Covariance):
    """The exact posterior, except that a large model's `variance` is a quick upper bound."""

    def __init__(self, evidence: Evidence, order: IntArray) -> None:
        self._evidence = evidence
        self._order = order
        size = evidence.misfit**0.5
        self.label_noise = (size * evidence.noise.energy, size * evidence.noise.force)

    @cached_property
    def _exact(self) -> Posterior:
        return Posterior(self._evidence.whole, self._order)

    def between(self, left: Probes, right: Probes) -> FloatArray:
        return self._exact.between(left, right)

    def within(self, probes: Probes) -> FloatArray:
        return self._exact.within(probes)

    def with_functional(self, probes: Probes, functional: Functional) -> FloatArray:
        return self._exact.with_functional(probes, functional)

    def variance(self, functional: Functional) -> float:
        process = self._evidence.near(functional.positions[:, self._order])
        return Posterior(process, self._order, self._evidence.misfit).variance(functional)
