"""How the high-level labels improve the low level."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pes_core import PermutationGroup, Potential, Progress, Surface
from pes_core.uncertainty import Covariance, variants_of
from pes_data import BoolArray, Dataset, FloatArray
from pes_delta import DeltaModel, differences, fit_committee
from pes_delta.combination import SumSurface
from pes_gdml.pair_triple import PairTriple

_MEMBERS = 5


@dataclass(frozen=True)
class LowLevel:
    potential: Potential
    surface: Surface  # spread over local workers if it is costly
    label: Callable[[Dataset], Dataset]


class _InsideLowLevel(SumSurface):
    def _outside(self, batch: FloatArray) -> BoolArray:
        return self.parts[0].outside(batch)


class KernelCorrection:
    """The low level plus a Gaussian process. Each fit starts from the last one's `state`."""

    def __init__(
        self, low: LowLevel, group: PermutationGroup, middle: FloatArray, progress: Progress
    ) -> None:
        self._low = low
        self._middle = middle
        self._progress = progress
        self._family = PairTriple(group, middle)
        self.state: Any = self._family.centre.tolist()

    def widen(self, group: PermutationGroup) -> bool:
        """Fit again with these symmetries too, and return whether any was new."""
        known = self._family.group
        if all(order in known for order in group.generators):
            return False
        both = PermutationGroup(group.n_atoms, [*known.generators, *group.generators])
        self._family = PairTriple(both, self._middle)
        self.state = self._family.centre.tolist()
        self._fit()
        return True

    def prior(self) -> Covariance | None:
        return self._family.prior()

    def fit(self, data: Dataset) -> Potential:
        self._differences = differences(data, self._low.label)
        return self._fit()

    def _fit(self) -> Potential:
        self._model, parameters = self._family.fit(
            self._differences, np.array(self.state), progress=self._progress
        )
        self.state = parameters.tolist()
        return self._model

    def surface(self, region: FloatArray) -> Surface:
        correction = self._model.trusted_at(region).surface(self._low.surface.molecule)
        return SumSurface([self._low.surface, correction])

    def unbounded_surface(self) -> Surface:
        """Far from the labels it returns to the low level, and serves to look for new paths."""
        return self._on_low_level(self._model.surface(self._low.surface.molecule))

    def variants(self, count: int, reference: FloatArray) -> list[Surface]:
        """Return surfaces that scatter about the corrected one as its error does."""
        draws = variants_of(self._model, self._low.surface.molecule, reference, count)
        return list(map(self._on_low_level, draws))

    def _on_low_level(self, correction: Surface) -> Surface:
        return _InsideLowLevel([self._low.surface, correction])

    def covariance(self) -> Covariance:
        return self._model.covariance(self._low.surface.molecule)

    def committee(self, seed: int) -> Covariance:
        def member(part: Dataset) -> Potential:
            return self._family.fit(part, np.array(self.state), tune=False)[0]

        members = fit_committee(self._differences, member, _MEMBERS, seed)
        return members.covariance(self._low.surface.molecule)

    def model(self, region: FloatArray) -> Potential:
        return DeltaModel.of(self._low.potential, self._model.trusted_at(region), self._differences)
