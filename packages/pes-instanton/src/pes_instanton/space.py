"""Coordinates in which ħ = 1 and all masses are 1. Energies stay in eV; times are in 1/eV."""

from collections.abc import Sequence

import numpy as np

from pes_core import StationaryPoint, Surface
from pes_core.modes import QUANTUM
from pes_data import FloatArray, Molecule
from pes_instanton.operations import Operation


def mass_scale(molecule: Molecule) -> FloatArray:
    """Return q / x for each of the 3n coordinates."""
    return np.repeat(np.sqrt(molecule.masses), 3) / QUANTUM


class Space:
    """A surface in those coordinates, measured from its minimum. Beads are rows (n_beads, 3n)."""

    def __init__(
        self, surface: Surface, minimum: StationaryPoint, exchanges: Sequence[Operation] = ()
    ) -> None:
        """`exchanges` are the symmetry operations that take the minimum to the other well."""
        self.surface, self.minimum, self.exchanges = surface, minimum, exchanges
        self.scale = mass_scale(surface.molecule)

    def beads(self, positions: FloatArray) -> FloatArray:
        return positions.reshape(len(positions), -1) * self.scale

    def positions(self, beads: FloatArray) -> FloatArray:
        return (beads / self.scale).reshape(len(beads), -1, 3)

    def energies_and_gradients(self, beads: FloatArray) -> tuple[FloatArray, FloatArray]:
        energies, forces = self.surface.energy_and_forces(self.positions(beads))
        return energies - self.minimum.energy, -forces.reshape(beads.shape) / self.scale

    def hessians(self, beads: FloatArray) -> FloatArray:
        return self.surface.hessian(self.positions(beads)) / np.outer(self.scale, self.scale)


def arc_shares(beads: FloatArray) -> FloatArray:
    """Return how far along the path each bead is, from 0 to 1."""
    arc = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(beads, axis=0), axis=1))])
    return arc / arc[-1]
