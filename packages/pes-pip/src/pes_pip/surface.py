"""Evaluates a polynomial: generated code for large batches, tables for the rest."""

from typing import TYPE_CHECKING

import numpy as np

from pes_core.distances import PairGeometry
from pes_core.fitted import FittedSurface, Training
from pes_core.threads import split_among_threads
from pes_data import FloatArray, IntArray, Molecule
from pes_data.geometry import pair_distances
from pes_pip.basis import Basis
from pes_pip.dipole import DipoleFit
from pes_pip.variables import Variables

if TYPE_CHECKING:
    from pes_pip.compiled import CompiledKernel

# The choice depends on sizes alone, never on the cache, so that runs repeat to the last bit.
COMPILE_FROM_FRAMES = 256
COMPILE_UP_TO_OPERATIONS = 20_000  # terms plus monomials
_WORK_PER_THREAD = 6_000_000  # operations that repay waking a thread
_TABLE_BLOCK = 256  # frames


class PipSurface(FittedSurface):
    has_analytic_hessian = True

    def __init__(
        self,
        molecule: Molecule,
        training: Training,
        order: IntArray,
        basis: Basis,
        variables: Variables,
        coefficients: FloatArray,
        dipole: DipoleFit | None = None,
    ) -> None:
        super().__init__(molecule, training, order)
        self._dipole_fit, self.has_dipole = dipole, dipole is not None
        self._basis, self._variables, self._coefficients = basis, variables, coefficients
        self._parameters = np.concatenate(
            [[1 / variables.range], variables.scale, variables.offset, coefficients]
        )
        self._operations = basis.n_terms + len(basis.monomial_parent)
        self._tables = tuple(basis.arrays().values())
        self._kernels: dict[bool, CompiledKernel] = {}

    def _energy(self, batch: FloatArray) -> FloatArray:
        if len(batch) == 1:  # not worth the second that importing Numba takes
            y = self._variables.evaluate(pair_distances(batch[:, self._order]))[0]
            return np.sum(self._coefficients * self._basis.values(y.T).T, axis=1)
        return self._evaluate(batch, with_forces=False)[0]

    def _energy_and_forces(self, batch: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._evaluate(batch, with_forces=True)

    def _evaluate(self, batch: FloatArray, with_forces: bool) -> tuple[FloatArray, FloatArray]:
        energies, forces = np.empty(len(batch)), np.empty(batch.shape if with_forces else 0)

        def by_kernel(start: int, stop: int) -> None:
            frames = slice(start, stop)
            kernel(batch[frames], self._order, self._parameters, energies[frames], forces[frames])

        def by_tables(start: int, stop: int) -> None:
            from pes_pip.tables import polynomial

            for first in range(start, stop, _TABLE_BLOCK):
                frames = slice(first, min(first + _TABLE_BLOCK, stop))
                pairs = PairGeometry(batch[frames], self._order)
                y, dy, _ = self._variables.evaluate(pairs.distances)
                result = polynomial(self._tables, self._coefficients, y.T.copy(), with_forces)
                energies[frames] = result[-1]
                if with_forces:
                    forces[frames] = pairs.forces(result[:-1].T * dy)

        if len(batch) >= COMPILE_FROM_FRAMES and self._operations <= COMPILE_UP_TO_OPERATIONS:
            kernel = self._kernel(with_forces)
            grain = 64 * (1 + _WORK_PER_THREAD // (64 * (self._operations + 500)))
            split_among_threads(by_kernel, len(batch), grain)
        else:
            split_among_threads(by_tables, len(batch), grain=_TABLE_BLOCK)
        return energies, forces

    def _dipole(self, batch: FloatArray) -> FloatArray:
        if self._dipole_fit is None:
            return super()._dipole(batch)
        return self._dipole_fit(batch[:, self._order], self.molecule.charge)

    def _kernel(self, with_forces: bool) -> "CompiledKernel":
        if with_forces not in self._kernels:
            from pes_pip.codegen import llvm_source
            from pes_pip.compiled import CompiledKernel, vector_lanes

            shape = (self._variables.kind, self.molecule.n_atoms, vector_lanes(), with_forces)
            self._kernels[with_forces] = CompiledKernel(llvm_source(self._basis, *shape))
        return self._kernels[with_forces]

    def _hessian(self, batch: FloatArray) -> FloatArray:
        from pes_pip.tables import polynomial

        size = batch[0].size
        hessians = np.empty((len(batch), size, size))
        block = 16
        # Its square underflows, so the imaginary part carries an exact derivative of the slopes.
        tiny = 2.0**-600

        def work(start: int, stop: int) -> None:
            for first in range(start, stop, block):
                frames = slice(first, min(first + block, stop))
                pairs = PairGeometry(batch[frames], self._order)
                y, dy, d2y = self._variables.evaluate(pairs.distances)
                n_pairs = y.shape[1]
                identity = np.eye(n_pairs)
                seeded = (y[:, None, :] + 1j * tiny * identity).reshape(-1, n_pairs)
                result = polynomial(self._tables, self._coefficients, seeded.T.copy(), True)
                result = result[:-1].T.reshape(-1, n_pairs, n_pairs)
                hessians[frames] = pairs.hessian_through(
                    dy, d2y, result[:, 0].real, result.imag / tiny
                )

        split_among_threads(work, len(batch), grain=block)
        return hessians
