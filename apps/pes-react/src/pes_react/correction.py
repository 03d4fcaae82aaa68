"""How the high-level labels improve the low level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pes_core import PermutationGroup, Potential, Progress
from pes_core.uncertainty import Covariance, Functional
from pes_data import Dataset, FloatArray
from pes_delta import DeltaModel, differences
from pes_pip import PipFit, count_terms, fit_pip
from pes_sample import label
from pes_sample.reactive import TUBE

# A polynomial's misfit does not average out, so the regions that decide the results must outweigh
# the rest. At 50, the cross section of H + CD4 came out a third too large.
TUBE_WEIGHT = 20.0
_WEIGHTS = {**dict.fromkeys(TUBE, TUBE_WEIGHT), "encounter": 4.0}
_FORCE_WEIGHT, _RANGE = 0.1, 0.7  # Å
_MAX_TERMS, _MAX_ORDER, _ROWS_FOR_EACH_TERM = 3500, 10, 5


@dataclass
class PolynomialCorrection:
    """A polynomial that separates into fragment terms. With no `low`, it is the whole surface."""

    low: Potential | None
    label_low: Callable[[Dataset], Dataset]
    group: PermutationGroup
    separable: bool
    order: int | None
    progress: Progress
    _fit: PipFit | None = None

    def fit(self, data: Dataset) -> Potential:
        """`data` extends that of the last call."""
        data = data.with_columns(
            fit_weight=[_WEIGHTS.get(region, 1.0) for region in data.columns["region"]]
        )
        self.fitted = data = data if self.low is None else differences(data, self.label_low)
        if self._fit is None:
            self._fit = self._fitted_to(data, self.order or self._highest_order(data))
        elif len(more := data[len(self._fit.train.energies) :]):
            self._fit = self._fit.extended(more, self.progress)
        return (
            self._fit.model if self.low is None else DeltaModel.of(self.low, self._fit.model, data)
        )

    def covariance(self) -> Covariance | None:
        return None if self._fit is None else self._fit.covariance(TUBE_WEIGHT)

    def _highest_order(self, data: Dataset) -> int:
        rows = len(data) + data.has_forces.sum() * (3 * self.group.n_atoms - 6)
        most, order = min(_MAX_TERMS, rows / _ROWS_FOR_EACH_TERM), 2
        while order < _MAX_ORDER and count_terms(self.group, order + 1) <= most:
            order += 1
        return order

    def misfit(self, targets: Sequence[Functional]) -> FloatArray:
        """Estimate each target's systematic error: the larger of half what the last order changed,
        and what a second fit finds in the residuals close to the path."""
        assert self._fit is not None
        model, before = self._fit.model, self._fit.one_order_lower()
        near = self.fitted[np.isin(self.fitted.columns["region"], TUBE)]
        residuals = differences(
            near,
            lambda frames: label(model, frames, reference=frames.positions[0]).data,
            compare=False,
        )
        rest = self._fitted_to(residuals, min(model.order, self._highest_order(near))).model
        last, lower, missed = (m.surface(m.molecule) for m in (model, before, rest))
        return np.array([max(abs(t(last) - t(lower)) / 2, abs(t(missed))) for t in targets])

    def _fitted_to(self, data: Dataset, order: int) -> PipFit:
        return fit_pip(
            data,
            order=order,
            range=_RANGE,
            symmetry=self.group,
            separable=self.separable,
            weights="none",
            force_weight=_FORCE_WEIGHT,
            holdout=0,
            progress=self.progress,
        )
