"""The covariance of a stored polynomial, from draws of its error."""

import numpy as np

from pes_core.distances import PairGeometry
from pes_core.uncertainty import Probes, SampledCovariance
from pes_data import FloatArray, IntArray
from pes_pip.basis import Basis
from pes_pip.least_squares import rows_at_once, term_columns
from pes_pip.variables import Variables


class DrawnCovariance(SampledCovariance):
    """`draws` are coefficients (draws, terms). The user's atom `order[i]` is the model's atom i."""

    def __init__(
        self, basis: Basis, variables: Variables, draws: FloatArray, order: IntArray
    ) -> None:
        self._basis = basis
        self._variables = variables
        self._draws = draws
        self._order = order

    def deviations(self, probes: Probes) -> FloatArray:
        values = np.empty((len(probes), probes.rows_each, len(self._draws)))
        step = max(1, rows_at_once(self._basis) // probes.rows_each)
        for start in range(0, len(probes), step):
            part = probes[start : start + step]
            pairs = PairGeometry(part.positions[:, self._order])
            shape = (len(part), part.rows_each - 1, 3 * len(self._order))
            directions = part.directions[:, :, self._order].reshape(shape).mT
            terms = term_columns(self._basis, self._variables, pairs, directions, 1.0)[:-1]
            values[start : start + step] = np.tensordot(self._draws, terms, 1).T
        return values / np.sqrt(len(self._draws))
