"""Classical dynamics for batches of trajectories. Velocities are in Å/fs, times in fs."""

from dataclasses import dataclass

import numpy as np

from pes_core.surface import Surface
from pes_data import FloatArray, Molecule, units


@dataclass(frozen=True)
class PhasePoint:
    positions: FloatArray  # (..., n_atoms, 3)
    velocities: FloatArray  # (..., n_atoms, 3)
    energies: FloatArray  # (...), potential
    forces: FloatArray  # (..., n_atoms, 3)

    @classmethod
    def on(cls, surface: Surface, positions: FloatArray, velocities: FloatArray) -> "PhasePoint":
        return cls(positions, velocities, *surface.energy_and_forces(positions))


def kinetic_energy(molecule: Molecule, velocities: FloatArray) -> FloatArray:
    return units.MASS_ENERGY / 2 * (np.sum(velocities**2, axis=-1) @ molecule.masses)


def thermal_velocities(
    molecule: Molecule, temperatures: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Draw Maxwell velocities (..., n_atoms, 3) for temperatures (...) in K."""
    variances = units.BOLTZMANN * temperatures[..., None] / (units.MASS_ENERGY * molecule.masses)
    return np.sqrt(variances)[..., None] * rng.standard_normal((*variances.shape, 3))


def verlet_step(surface: Surface, state: PhasePoint, dt: float) -> PhasePoint:
    kick = dt / (2 * units.MASS_ENERGY * surface.molecule.masses[:, None])
    velocities = state.velocities + kick * state.forces
    positions = state.positions + dt * velocities
    energies, forces = surface.energy_and_forces(positions)
    return PhasePoint(positions, velocities + kick * forces, energies, forces)


def langevin_step(
    surface: Surface,
    state: PhasePoint,
    dt: float,
    temperatures: FloatArray,
    friction: float,
    rng: np.random.Generator,
) -> PhasePoint:
    """Take one BAOAB step, with a temperature (K) per trajectory and friction in 1/fs."""
    kick = dt / (2 * units.MASS_ENERGY * surface.molecule.masses[:, None])
    before = state.velocities + kick * state.forces
    kept = np.exp(-friction * dt)
    noise = thermal_velocities(surface.molecule, temperatures, rng)
    after = kept * before + np.sqrt(1 - kept**2) * noise
    positions = state.positions + dt / 2 * (before + after)
    energies, forces = surface.energy_and_forces(positions)
    return PhasePoint(positions, after + kick * forces, energies, forces)
