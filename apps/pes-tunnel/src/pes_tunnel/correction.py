"""How the high-level labels improve the low level."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pes_core import PermutationGroup, Potential, Progress, Surface
from pes_core.uncertainty import Covariance
from pes_data import Dataset, FloatArray
from pes_delta import DeltaModel, differences, fit_committee
from pes_delta.combination import SumSurface
from pes_gdml.pair_triple import PairTriple

_MEMBERS = 5


@dataclass(frozen=True)
class LowLevel:
    potential: Potential
    surface: Surface  # spread over local workers if it is costly
    label: Callable[[Dataset], Dataset]


class KernelCorrection:
    """The low level plus a Gaussian process. Each fit starts from the last one's `state`."""

    def __init__(
        self, low: LowLevel, group: PermutationGroup, middle: FloatArray, progress: Progress
    ) -> None:
        self._low, self._family, self._progress = low, PairTriple(group, middle), progress
        self.state: Any = self._family.centre.tolist()

    def prior(self) -> Covariance | None:
        return self._family.prior()

    def fit(self, data: Dataset) -> Potential:
        self._differences = differences(data, self._low.label)
        self._model, parameters = self._family.fit(
            self._differences, np.array(self.state), progress=self._progress
        )
        self.state = parameters.tolist()
        return self._model

    def surface(self, region: FloatArray) -> Surface:
        correction = self._model.trusted_at(region).surface(self._low.surface.molecule)
        return SumSurface([self._low.surface, correction])

    def covariance(self) -> Covariance:
        return self._model.covariance(self._low.surface.molecule)

    def committee(self, seed: int) -> Covariance:
        def member(part: Dataset) -> Potential:
            return self._family.fit(part, np.array(self.state), tune=False)[0]

        members = fit_committee(self._differences, member, _MEMBERS, seed)
        return members.covariance(self._low.surface.molecule)

    def model(self, region: FloatArray) -> Potential:
        return DeltaModel.of(self._low.potential, self._model.trusted_at(region), self._differences)
