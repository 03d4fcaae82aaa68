"""The posterior covariance of a kernel model."""

from weakref import WeakKeyDictionary

import numpy as np

from pes_core.uncertainty import Covariance, Functional, Probes
from pes_data import FloatArray, IntArray
from pes_gdml.covariance import cross_covariance, own_covariance
from pes_gdml.process import Process
from pes_gdml.sites import Sites

_NUMBERS_AT_ONCE, _NUMBERS_KEPT = 10_000_000, 60_000_000


class Posterior(Covariance):
    """Scaled by χ² for each datum, since a prior too narrow for the labels is so between them."""

    def __init__(self, process: Process, order: IntArray) -> None:
        self._process, self._order, self._scale = process, order, process.misfit
        # A pool of candidates is asked about again and again.
        self._explained: WeakKeyDictionary[Probes, tuple[Sites, FloatArray, FloatArray]]
        self._explained = WeakKeyDictionary()

    def _explain(self, probes: Probes) -> tuple[Sites, FloatArray, FloatArray]:
        if probes not in self._explained:
            positions, directions = (
                probes.positions[:, self._order],
                probes.directions[:, :, self._order],
            )
            columns = directions.reshape(*directions.shape[:2], positions[0].size).mT
            sites = Sites.at(self._process.kernel.descriptor, positions, columns)
            self._explained[probes] = sites, *self._process.explained([sites])
        return self._explained[probes]

    def _parts(self, probes: Probes) -> list[Probes]:
        each = probes.rows_each * len(self._process.labels.values)
        if len(probes) * each <= _NUMBERS_KEPT:
            return [probes]
        size = max(1, _NUMBERS_AT_ONCE // each)
        return [probes[start : start + size] for start in range(0, len(probes), size)]

    def between(self, left: Probes, right: Probes) -> FloatArray:
        theirs, their_known, their_zero = self._explain(right)
        rows, parts = [], self._parts(left)
        while parts:
            sites, known, zero = self._explain(parts.pop(0))
            prior = cross_covariance(self._process.kernel, [sites], [theirs])
            rows.append(prior - known.T @ their_known + np.outer(zero, their_zero))
        return self._scale * np.vstack(rows)

    def with_functional(self, probes: Probes, functional: Functional) -> FloatArray:
        theirs, their_known, their_zero = self._explain(functional.probes)
        weights, rows, parts = functional.row_weights, [], self._parts(probes)
        while parts:
            sites, known, zero = self._explain(parts.pop(0))
            prior = cross_covariance(self._process.kernel, [sites], [theirs]) @ weights
            rows.append(prior - (their_known @ weights) @ known + zero * (their_zero @ weights))
        return self._scale * np.concatenate(rows)

    def within(self, probes: Probes) -> FloatArray:
        blocks, parts = [], self._parts(probes)
        while parts:
            sites, known, zero = self._explain(parts.pop(0))
            known, zero = (
                known.T.reshape(len(sites), sites.rows_each, -1),
                zero.reshape(len(sites), -1, 1),
            )
            blocks.append(
                own_covariance(self._process.kernel, sites) - known @ known.mT + zero * zero.mT
            )
        return self._scale * np.concatenate(blocks)
