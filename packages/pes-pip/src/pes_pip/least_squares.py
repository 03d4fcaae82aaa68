"""Blockwise QR of the design matrix. Only the triangular factor is kept, whatever the frames."""

import numpy as np

from pes_core import Progress
from pes_core.distances import PairGeometry
from pes_core.fitted import energy_weights
from pes_core.metrics import total_energies
from pes_data import Dataset, FloatArray, IntArray, PesError
from pes_pip.basis import Basis
from pes_pip.variables import Variables

_BLOCK_ROWS = 3000
_BLOCK_BYTES = 2**28
_PANEL = 64
# Relative to each column's norm: decides only what the data leave undetermined.
_RIDGE = 1e-12


def internal_coordinates(n_atoms: int) -> int:
    return max(1, 3 * n_atoms - 6)


def memory_needed(n_terms: int) -> int:
    """Bytes, for the triangular factor and one block."""
    return 8 * (n_terms + 1) ** 2 + 2 * min(_BLOCK_BYTES, 8 * _BLOCK_ROWS * n_terms)


class Factorisation:
    """Minimises Σ w² [(E − E_label)² + force_weight² |F − F_label|²], with force_weight in Å."""

    def __init__(
        self,
        basis: Basis,
        variables: Variables,
        force_weight: float,
        zero: float,
        lowest: float,
        weight_energy: float | None,
    ) -> None:
        """`zero` is taken off the labels; `lowest` and `weight_energy` are Emin and E0."""
        self.basis, self._variables = basis, variables
        self._force_weight, self._zero, self._weight_energy = force_weight, zero, weight_energy
        self._lowest = lowest
        self._width = basis.n_terms + 1  # the labels are the last column
        self._triangle = np.zeros((self._width, self._width), order="F")

    def add(self, data: Dataset, progress: Progress, task: str) -> None:
        from scipy.linalg.lapack import dtpqrt

        weights = energy_weights(total_energies(data), self._lowest, self._weight_energy)
        if self._triangle[0, 0] == 0:
            sample = np.unique(np.linspace(0, len(data) - 1, 100).astype(int))
            squares = np.mean(self._block(data, sample, weights[sample], False) ** 2, axis=0) * len(
                data
            )
            np.fill_diagonal(self._triangle, _RIDGE * np.sqrt(squares) + 1e-100)
        widest = max(self._width, len(self.basis.monomial_pair))
        rows_at_once = min(_BLOCK_ROWS, _BLOCK_BYTES // (8 * widest))
        with_forces = data.has_forces & (self._force_weight > 0)
        done = 0
        for forces in (True, False):
            frames = np.flatnonzero(with_forces == forces)
            rows_each = 1 + forces * internal_coordinates(data.molecule.n_atoms)
            step = max(1, rows_at_once // rows_each)
            for start in range(0, len(frames), step):
                chosen = frames[start : start + step]
                block = self._block(data, chosen, weights[chosen], forces)
                self._triangle, *_, info = dtpqrt(
                    0, min(_PANEL, self._width), self._triangle, block,
                    overwrite_a=True, overwrite_b=True,
                )  # fmt: skip
                if info:
                    raise PesError(f"The QR factorisation failed (LAPACK code {info}).")
                done += len(chosen)
                progress(task, done, len(data))

    def _block(
        self, data: Dataset, frames: IntArray, weights: FloatArray, with_forces: bool
    ) -> FloatArray:
        """Return rows of the design matrix in Fortran order."""
        from pes_pip.tables import fill_terms

        pairs = PairGeometry(data.positions[frames])
        y, dy, _ = self._variables.evaluate(pairs.distances)
        y, labels = y[:, :, None], (data.energies[frames] - self._zero)[:, None]
        if with_forces:
            # Only 3n − 6 of the 3n force components can be fitted; the rest would cost time alone.
            jacobian = pairs.jacobian()
            directions = np.linalg.svd(jacobian, full_matrices=False)[2]
            directions = directions[:, : internal_coordinates(data.molecule.n_atoms)]
            directions = self._force_weight * directions.transpose(0, 2, 1)
            y = np.concatenate([y, dy[:, :, None] * (jacobian @ directions)], axis=2)
            slopes = -data.forces[frames].reshape(len(frames), 1, -1) @ directions
            labels = np.hstack([labels, slopes[:, 0]])
        columns = np.empty((self._width, y.shape[2], len(frames)))
        columns[0] = 0.0
        columns[0, 0] = weights
        tables = tuple(self.basis.arrays().values())
        fill_terms(tables, np.ascontiguousarray(y.transpose(1, 2, 0)), columns)
        columns[-1] = labels.T * weights
        return columns.reshape(self._width, -1).T

    def coefficients(self, n_terms: int) -> FloatArray:
        """Solve for the first `n_terms` alone: one factorisation serves every lower order."""
        from scipy.linalg import solve_triangular

        labels = np.where(np.arange(self._width) < n_terms, self._triangle[:, -1], 0.0)
        self._triangle[-1, -1] = 1.0  # the residual's norm, which is not needed and may be 0
        coefficients = solve_triangular(self._triangle, labels, check_finite=False)[:n_terms]
        coefficients[0] += self._zero
        return coefficients
