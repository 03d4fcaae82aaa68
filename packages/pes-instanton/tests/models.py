"""Model surfaces whose exact levels are known from grids."""

import numpy as np

from pes_core import Surface
from pes_data import Molecule
from pes_data.units import BOHR, HARTREE
from pes_reference.wells import ENERGY_UNIT, LENGTH_UNIT


class ByComplexSteps(Surface):
    """Forces to rounding, from an energy that takes complex positions."""

    def _energy_and_forces(self, batch):
        size = batch[0].size
        shifted = batch[:, None] + 1e-30j * np.eye(size).reshape(size, -1, 3)
        energies = self.formula(shifted)
        return energies[:, 0].real, -1e30 * energies.imag.reshape(batch.shape)


class BiasedWell(ByComplexSteps):
    """V = u² + (1 + αx/5)(y + 2u)²/8 + εx/10 with u = x²/25 − 1, in reduced units."""

    is_free = False

    def __init__(self, bias, stiffening):
        super().__init__(Molecule([1]))
        self.bias = bias
        self.stiffening = stiffening

    def formula(self, positions):
        x, y, z = np.moveaxis(positions[..., 0, :], -1, 0) / LENGTH_UNIT
        u = x**2 / 25 - 1
        valley = (1 + self.stiffening * x / 5) * (y + 2 * u) ** 2 / 8
        return ENERGY_UNIT * (u**2 + valley + self.bias * x / 10 + z**2 / 8)


class Triatomic(ByComplexSteps):
    """A free OH₂ whose two bonds trade their lengths."""

    START = BOHR * np.array([[0, 0, 0], [2.6, 0, 0], [-0.3, 1.77, 0]])

    def __init__(self, strength, heavier=1.0):
        water = Molecule([8, 1, 1])
        super().__init__(water.with_masses(water.masses * [1, heavier, 1]))
        self.strength = strength

    def formula(self, positions):
        bonds = (positions[..., [1, 2, 1], :] - positions[..., [0, 0, 2], :]) / BOHR
        first, second, across = np.moveaxis(np.sqrt(np.sum(bonds**2, axis=-1)), -1, 0)
        u = (first - second) ** 2 / 0.64 - 1
        stretch = (first + second) / 2 - 2.2 - 0.1 * u
        bend = across - 3.4 - 0.2 * u
        return self.strength * HARTREE * (0.012 * u**2 + 0.15 * stretch**2 + 0.05 * bend**2)
