"""How the results change, to first order, when a small function u is added to the surface."""

from collections import defaultdict

import numpy as np

from pes_core.uncertainty import Functional
from pes_data import FloatArray
from pes_vpt.hamiltonian import EffectiveHamiltonian
from pes_vpt.polyads import Level
from pes_vpt.rotation import mean_coordinates

# Å. A variance of fourth derivatives needs a longer step than the derivatives themselves do.
_STEP = 0.03
_SOME_QUANTA = 0.1  # of a mode in a level, below which that mode is left out


class Sensitivities:
    """Each is a sum of slopes of u, near the minimum."""

    def __init__(self, hamiltonian: EffectiveHamiltonian) -> None:
        self._hamiltonian = hamiltonian
        self._oscillators = oscillators = hamiltonian.field.oscillators
        self._steps = oscillators.modes.amplitudes_for(_STEP) / oscillators.lengths
        self._units = np.eye(len(self._steps))

    def of_level(self, level: Level) -> Functional:
        """Of a level of one quantum, with the states that are mixed into it."""
        quanta: dict[int, float] = defaultdict(float)
        (own,) = level.quanta
        couplings = np.zeros_like(self._units)
        for state, amplitude in level.mixture.items():
            for mode in state:
                quanta[mode] += amplitude**2
            if len(state) == 2:
                norm = np.sqrt(8 * (1 + (state[0] == state[1])))
                couplings[state] = 2 * amplitude * level.mixture[level.quanta] / norm
        parts = [count * self._of_mode(i) for i, count in quanta.items() if count > _SOME_QUANTA]
        return Functional.sum([*parts, self._cubic(own, couplings)])

    def _of_mode(self, i: int) -> Functional:
        hamiltonian = self._hamiltonian
        cubic = hamiltonian.field.cubic
        loops = hamiltonian.making[i] + hamiltonian.splitting[:, :, i]
        on_cubic = -loops / np.sqrt(8)
        on_cubic[i] += mean_coordinates(hamiltonian.field) / 2
        # A quantum moves the mean geometry, and so feels the mean slope of u.
        moved = -cubic[i, i] / (2 * hamiltonian.quanta)
        harmonic = 0.5 * self._curvature(i)
        quartic = 0.125 * self._quartic(i)
        return Functional.sum(
            [harmonic, self._cubic(i, on_cubic), self._mean_slope(moved), quartic]
        )

    def of_zero_point_energy(self) -> Functional:
        mean = mean_coordinates(self._hamiltonian.field)
        curvatures = (0.25 * self._curvature(i) for i in range(len(mean)))
        return Functional.sum([*curvatures, self._mean_slope(mean)])

    def of_rotational_constants(self) -> list[Functional]:
        hamiltonian = self._hamiltonian
        return [self._mean_slope(-row / hamiltonian.quanta) for row in hamiltonian.rotation.slopes]

    def none(self) -> Functional:
        """For a value whose error is to come from variants of the surface alone."""
        return self._slopes(0 * self._units[:1], 0 * self._units[:1])

    def _slopes(self, points: FloatArray, weights: FloatArray) -> Functional:
        """Return Σ weights · ∂u/∂q at the points; both are (n_points, n_modes)."""
        oscillators = self._oscillators
        positions = oscillators.modes.displaced(points * oscillators.lengths)
        on_forces = -np.tensordot(weights, oscillators.shifts, axes=1)
        return Functional(positions, np.zeros(len(points)), on_forces)

    def _curvature(self, i: int) -> Functional:
        """u_ii."""
        sides = np.outer([1, -1], self._units[i])
        return self._slopes(self._steps[i] * sides, sides / (2 * self._steps[i]))

    def _mean_slope(self, direction: FloatArray) -> Functional:
        """The slope along a direction, averaged over the ground state: u_m + Σ u_jjm / 4."""
        strides = np.diag(self._steps)
        weights = 1 / (4 * self._steps**2)
        points = np.vstack([strides, -strides, 0 * direction])
        every = np.concatenate([weights, weights, [1 - 2 * weights.sum()]])
        return self._slopes(points, np.outer(every, direction))

    def _cubic(self, i: int, weights: FloatArray) -> Functional:
        """Σ weights_jk u_ijk."""
        strides = np.diag(self._steps)
        scaled = weights / (4 * self._steps[i] * self._steps[:, None])
        signs = ((1, 1), (1, -1), (-1, 1), (-1, -1))
        return Functional.sum(
            self._slopes(a * strides[i] + b * strides, a * b * scaled) for a, b in signs
        )

    def _quartic(self, i: int) -> Functional:
        """Σ u_iijj."""
        strides = np.diag(self._steps)
        scaled = np.diag(1 / (2 * self._steps * self._steps[i] ** 2))
        return Functional.sum(
            self._slopes(a * strides[i] + b * strides, b * weight * scaled)
            for a, weight in ((1, 1), (0, -2), (-1, 1))
            for b in (1, -1)
        )
