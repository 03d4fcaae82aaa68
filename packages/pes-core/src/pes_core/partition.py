"""Logarithms of partition functions, for temperatures (n,) in K and without symmetry numbers.

Rotors are classical and oscillators harmonic. Translation is for each cm³.
"""

from collections.abc import Sequence

import numpy as np

from pes_core.fragments import Side
from pes_core.modes import QUANTUM
from pes_core.rotation import Rotor
from pes_data import FloatArray, InputError
from pes_data.units import BOLTZMANN, HBAR, WAVENUMBER

__all__ = [
    "PLANCK",
    "checked_temperatures",
    "finite_quanta",
    "log_rotation",
    "log_translation",
    "log_vibration",
]


PLANCK = 2e-15 * np.pi * HBAR  # eV s
MAX_TEMPERATURES = 1000
_SOFTEST = 0.1 * WAVENUMBER


def checked_temperatures(temperatures: Sequence[float] | FloatArray) -> FloatArray:
    values = np.array(temperatures, dtype=float).ravel()
    if not (0 < len(values) <= MAX_TEMPERATURES and np.all((values >= 10) & (values <= 1e5))):
        raise InputError(f"Give 1 to {MAX_TEMPERATURES} temperatures from 10 to 100,000 K.")
    return values


def log_translation(mass: float, temperatures: FloatArray) -> FloatArray:
    return 1.5 * np.log(1e16 * mass * BOLTZMANN * temperatures / (2 * np.pi * QUANTUM**2))


def log_rotation(
    masses: FloatArray, positions: FloatArray, temperatures: FloatArray, n_axes: int | None = None
) -> FloatArray:
    constants = Rotor.of(masses, positions, n_axes).constants
    each = np.log(np.outer(BOLTZMANN * temperatures, 1 / constants)).sum(axis=1)
    return (each + (len(constants) == 3) * np.log(np.pi)) / 2


def log_vibration(
    quanta: FloatArray, temperatures: FloatArray, beads: int | None = None
) -> FloatArray:
    """From the bottom of the well; with `beads`, as a ring polymer of that many has it."""
    halves = np.outer(1 / (2 * BOLTZMANN * temperatures), quanta)
    if beads:
        halves = beads * np.arcsinh(halves / beads)
    return -np.sum(halves + np.log(-np.expm1(-2 * halves)), axis=1)


def finite_quanta(quanta: FloatArray) -> FloatArray:
    """A free rotor's frequency is noise of either sign; make it one that an oscillator can have."""
    return np.maximum(np.abs(quanta), _SOFTEST)


def log_side(side: Side, temperatures: FloatArray, beads: int | None = None) -> FloatArray:
    """Of all of a side's species, over that of their common translation, from `side.energy`."""
    masses = [species.modes.molecule.masses for species in side.species]
    total = -log_translation(sum(m.sum() for m in masses), temperatures)
    for species, own in zip(side.species, masses):
        total += log_translation(own.sum(), temperatures)
        total += log_rotation(own, species.modes.positions, temperatures)
        total += log_vibration(finite_quanta(species.modes.quanta), temperatures, beads)
    return total
