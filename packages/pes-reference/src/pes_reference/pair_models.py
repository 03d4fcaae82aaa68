"""One bond potential between every pair of atoms. For a diatomic the levels are known exactly.

The defaults describe an O-H bond: for ¹⁶O¹H, ω = 3700 cm⁻¹ and, for Morse, ωx = 85 cm⁻¹.
"""

from abc import abstractmethod
from dataclasses import asdict, dataclass

import numpy as np

from pes_core import Surface
from pes_core.distances import PairGeometry
from pes_data import FloatArray, InputError, Molecule
from pes_data.errors import require_positive
from pes_data.geometry import pair_distances
from pes_data.units import BOHR, HARTREE
from pes_reference.named import NamedModel

_OH_DEPTH = 0.183459499 * HARTREE
_OH_STEEPNESS = 1.157008178 / BOHR


@dataclass(frozen=True, kw_only=True)
class _PairModel(NamedModel):
    length: float = 0.97  # Å

    def __post_init__(self) -> None:
        require_positive(**asdict(self))

    def surface(self, molecule: Molecule, reference: FloatArray | None = None) -> Surface:
        if molecule.n_atoms < 2:
            raise InputError("A bond potential needs at least two atoms.")
        return _PairSurface(molecule, self)

    @abstractmethod
    def bond(self, stretch: FloatArray, derivative: int) -> FloatArray:
        """Return the energy of a bond, or its first or second derivative."""


@dataclass(frozen=True, kw_only=True)
class Harmonic(_PairModel):
    """V = Σ k (r − length)² / 2."""

    k: float = 2 * _OH_DEPTH * _OH_STEEPNESS**2  # eV/Å²

    def bond(self, stretch: FloatArray, derivative: int) -> FloatArray:
        return self.k * stretch ** (2 - derivative) / (1 if derivative else 2)


@dataclass(frozen=True, kw_only=True)
class Morse(_PairModel):
    """V = Σ depth (1 − exp(−steepness (r − length)))²."""

    depth: float = _OH_DEPTH  # eV
    steepness: float = _OH_STEEPNESS  # 1/Å

    def bond(self, stretch: FloatArray, derivative: int) -> FloatArray:
        decay = np.exp(-self.steepness * stretch)
        if derivative == 0:
            return self.depth * (1 - decay) ** 2
        shape = 1 - decay if derivative == 1 else 2 * decay - 1
        return 2 * self.depth * self.steepness**derivative * decay * shape


class _PairSurface(Surface):
    has_analytic_hessian = True

    def __init__(self, molecule: Molecule, model: _PairModel) -> None:
        super().__init__(molecule)
        self._model = model

    def _bond(self, distances: FloatArray, derivative: int) -> FloatArray:
        return self._model.bond(distances - self._model.length, derivative)

    def _energy(self, batch: FloatArray) -> FloatArray:
        return self._bond(pair_distances(batch), 0).sum(axis=1)

    def _energy_and_forces(self, batch: FloatArray) -> tuple[FloatArray, FloatArray]:
        pairs = PairGeometry(batch)
        energies = self._bond(pairs.distances, 0).sum(axis=1)
        return energies, pairs.forces(self._bond(pairs.distances, 1))

    def _hessian(self, batch: FloatArray) -> FloatArray:
        pairs = PairGeometry(batch)
        return pairs.hessian(self._bond(pairs.distances, 1), self._bond(pairs.distances, 2))
