"""Model surfaces whose exact levels are known from grids."""

import numpy as np
from scipy.linalg import eigvalsh
from scipy.spatial.transform import Rotation

from pes_core import Surface
from pes_core.modes import QUANTUM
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


class AtomAndDiatom(ByComplexSteps):
    """Springs in Jacobi's r and R, and a barrier times sin²θ: two linear wells, a bent path."""

    LENGTHS = (1.0, 2.5)  # Å
    SPRINGS = (40.0, 30.0)  # eV/Å²
    START = np.array([[0, 0, -0.5], [0.05, 0, 0.5], [0, 0, 2.5]])

    def __init__(self, barrier):
        super().__init__(Molecule([1, 1, 9], charge=0))
        self.barrier = barrier

    def formula(self, positions):
        bond = positions[..., 1, :] - positions[..., 0, :]
        reach = positions[..., 2, :] - positions[..., :2, :].mean(axis=-2)
        r, big_r = (np.sqrt(np.sum(vector**2, axis=-1)) for vector in (bond, reach))
        cosine = np.sum(bond * reach, axis=-1) / (r * big_r)
        springs = sum(
            k * (x - x0) ** 2 / 2 for k, x, x0 in zip(self.SPRINGS, (r, big_r), self.LENGTHS)
        )
        return springs + self.barrier * (1 - cosine**2)

    def exact_splitting(self, points=7, waves=30):
        """In eV, for J = 0: Legendre polynomials in θ and oscillators in both lengths."""
        hydrogen, _, fluorine = self.molecule.masses
        masses = (hydrogen / 2, 2 * hydrogen * fluorine / (2 * hydrogen + fluorine))
        radial, inertia = [], []
        for mass, spring, length in zip(masses, self.SPRINGS, self.LENGTHS):
            quantum = QUANTUM * np.sqrt(spring / mass)
            raising = np.diag(np.sqrt(np.arange(1, points)), 1)
            shifts, axes = np.linalg.eigh((raising + raising.T) * np.sqrt(quantum / (2 * spring)))
            radial.append(np.diag(quantum * np.arange(points)))
            inertia.append(axes * (QUANTUM**2 / (2 * mass * (length + shifts) ** 2)) @ axes.T)
        one = np.eye(points)
        stretch, rotation = (np.kron(a, one) + np.kron(one, b) for a, b in (radial, inertia))
        j = np.arange(waves + 1)
        cosine = np.diag(j[1:] / np.sqrt(4 * j[1:] ** 2 - 1), 1)
        bend = self.barrier * (np.eye(waves + 1) - (cosine + cosine.T) @ (cosine + cosine.T))
        lowest = []
        for parity in (0, 1):
            rows = j[parity:waves:2]
            matrix = np.kron(np.eye(len(rows)), stretch)
            matrix += np.kron(np.diag(rows * (rows + 1.0)), rotation)
            matrix += np.kron(bend[np.ix_(rows, rows)], np.eye(points**2))
            lowest.append(eigvalsh(matrix, subset_by_index=(0, 0))[0])
        return lowest[1] - lowest[0]


class ThreefoldRotor(ByComplexSteps):
    """A particle on a stiff ring of radius 5 with three wells, in reduced units."""

    is_free = False
    point_operations = (
        Rotation.from_euler("z", 120, degrees=True).as_matrix(),
        np.diag([1.0, -1, 1]),
    )
    START = np.array([[5 * LENGTH_UNIT, 0, 0]])
    CONSTANT = ENERGY_UNIT / 50  # ħ² / 2mr²

    def __init__(self, action):
        super().__init__(Molecule([1]))
        self.barrier = self.CONSTANT * (3 * action / 4) ** 2

    def formula(self, positions):
        x, y, z = np.moveaxis(positions[..., 0, :], -1, 0) / LENGTH_UNIT
        radius = np.sqrt(x**2 + y**2)
        cosine = (x**3 - 3 * x * y**2) / radius**3
        return self.barrier * (1 - cosine) / 2 + ENERGY_UNIT * (8 * (radius - 5) ** 2 + z**2)

    def exact_splitting(self):
        """From plane waves round the ring, and sinc functions across it."""
        radii, spacing = np.linspace(3, 7, 21, retstep=True)
        apart = np.subtract.outer(np.arange(21), np.arange(21))
        kinetic = np.where(apart, (-1.0) ** apart / np.maximum(apart**2, 1), np.pi**2 / 6)
        radial = kinetic / spacing**2 + np.diag(8 * (radii - 5) ** 2)
        coupling = -self.barrier / ENERGY_UNIT / 4 * (np.eye(21, k=1) + np.eye(21, k=-1))
        levels = []
        for first in (0, 1):
            waves = first + 3 * np.arange(-10, 11)
            turning = np.diag(np.outer(waves**2 - 0.25, 0.5 / radii**2).ravel())
            matrix = turning + np.kron(np.eye(21), radial) + np.kron(coupling, np.eye(21))
            levels.append(eigvalsh(matrix)[0])
        return ENERGY_UNIT * (levels[1] - levels[0])
