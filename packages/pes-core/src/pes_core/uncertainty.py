"""How a model's uncertainty meets an observable's sensitivity, with neither knowing the other."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from pes_core.surface import Surface
from pes_data import FloatArray, InputError, Molecule


@dataclass(frozen=True, eq=False)
class Probes:
    """Linear measurements of a surface: at each geometry, the energy and then the slopes along
    some directions. Their rows run through the geometries in turn."""

    positions: FloatArray  # (n, n_atoms, 3)
    directions: FloatArray  # (n, n_slopes, n_atoms, 3)

    @classmethod
    def of_energies(cls, positions: FloatArray) -> "Probes":
        return cls(positions, np.empty((len(positions), 0, *positions.shape[1:])))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, frames: slice | np.ndarray) -> "Probes":
        return Probes(self.positions[frames], self.directions[frames])

    @property
    def rows_each(self) -> int:
        return 1 + self.directions.shape[1]

    def measure(self, surface: Surface) -> FloatArray:
        """Return the rows, (n, rows_each)."""
        if self.rows_each == 1:
            return surface.energy(self.positions)[:, None]
        energies, forces = surface.energy_and_forces(self.positions)
        return np.column_stack([energies, -np.einsum("nkax,nax->nk", self.directions, forces)])


@dataclass(frozen=True, eq=False)
class Functional:
    """L[u] = Σ energy_weights · u + Σ force_weights · (−∇u), at some geometries.

    An observable's sensitivity is such a functional: its first-order change when u is added to
    the surface.
    """

    positions: FloatArray  # (n, n_atoms, 3)
    energy_weights: FloatArray  # (n,)
    force_weights: FloatArray  # (n, n_atoms, 3)

    @property
    def probes(self) -> Probes:
        return Probes(self.positions, -self.force_weights[:, None])

    @property
    def row_weights(self) -> FloatArray:
        return np.column_stack([self.energy_weights, np.ones(len(self.positions))]).ravel()

    def __call__(self, surface: Surface) -> float:
        return float(self.probes.measure(surface).ravel() @ self.row_weights)


class Covariance(ABC):
    """The uncertainty of a surface, for one molecule in the user's atom order."""

    @abstractmethod
    def between(self, left: Probes, right: Probes) -> FloatArray:
        """Return the covariance of the rows of `left` with those of `right`."""

    @abstractmethod
    def within(self, probes: Probes) -> FloatArray:
        """Return each geometry's covariance with itself, (n, rows_each, rows_each)."""

    def with_functional(self, probes: Probes, functional: Functional) -> FloatArray:
        """Return the covariance of each row with the functional."""
        return self.between(probes, functional.probes) @ functional.row_weights

    def variance(self, functional: Functional) -> float:
        rows = self.with_functional(functional.probes, functional)
        return max(float(functional.row_weights @ rows), 0.0)

    def energy_spread(self, positions: FloatArray) -> FloatArray:
        """Return the standard deviation (eV) of the energy at geometries (n, n_atoms, 3)."""
        return np.sqrt(np.maximum(self.within(Probes.of_energies(positions))[:, 0, 0], 0))


@runtime_checkable
class UncertainPotential(Protocol):
    """A potential that knows how far it may be wrong: a committee or a kernel posterior."""

    def surface(self, molecule: Molecule, reference: FloatArray | None = None) -> Surface: ...

    def covariance(self, molecule: Molecule, reference: FloatArray | None = None) -> Covariance: ...


def uncertainty_of(potential: object) -> UncertainPotential:
    if not isinstance(potential, UncertainPotential):
        raise InputError("This model has no uncertainty. Use a kernel model, or a committee.")
    return potential
