"""Walkers and one step of imaginary time."""

import numpy as np

from pes_core import Surface
from pes_core.threads import split_among_threads
from pes_data import FloatArray, IntArray, units
from pes_dmc.branching import RULES
from pes_dmc.node import Absorber, Node

_NUMBERS_PER_THREAD = 80_000  # fewer do not repay waking one


class Ensemble:
    """A fixed number of weighted walkers that sample ψ. A step is `move`, then `branch`."""

    def __init__(
        self,
        surface: Surface,
        start: FloatArray,
        n_walkers: int,
        dt: float,
        weighting: str,
        seed: int | tuple[int, ...],
        mass_scale: float = 1.0,
        node: Node | None = None,
    ) -> None:
        """All walkers begin at `start` (n_atoms, 3); `dt` is in fs."""
        from pes_dmc.noise import BLOCK

        self.surface, self.rng = surface, np.random.default_rng(seed)
        self.positions = np.tile(start, (n_walkers, 1, 1))
        self.energies = np.full(n_walkers, surface.energy(start))
        self.weights = np.ones(n_walkers)
        self.effective_size = float(n_walkers)
        self._decay, self._rule = dt / units.HBAR, RULES[weighting]
        masses = mass_scale * units.MASS_ENERGY * surface.molecule.masses
        self._widths = np.tile(np.repeat(np.sqrt(units.HBAR * dt / masses), 3), BLOCK)
        self._previous = self.energies
        self._absorber = node and Absorber(node, surface.molecule, start, dt)

    def move(self) -> None:
        """Diffuse, and evaluate the new energies."""
        from pes_dmc.noise import add_noise

        heights = self._absorber.heights(self.positions) if self._absorber else np.empty(0)
        flat, key = self.positions.reshape(-1), int(self.rng.integers(2**63))
        grain = len(self._widths) * (1 + _NUMBERS_PER_THREAD // len(self._widths))
        split_among_threads(
            lambda start, stop: add_noise(flat, self._widths, key, start, stop), len(flat), grain
        )
        self._previous, self.energies = self.energies, np.array(self.surface.energy(self.positions))
        if self._absorber:
            self.weights *= self._absorber.survival(heights, self.positions)

    def branch(self) -> tuple[float, IntArray, IntArray]:
        """Reweight and branch. Return the energy (eV) at which the total weight would have stayed
        constant, and the slots that were overwritten with the parents that they copy."""
        action = self._previous + self.energies
        least = action.min()
        action -= least
        action *= -self._decay / 2
        self.weights *= np.exp(action, out=action)
        growth = self.weights.mean()
        self.weights *= 1 / growth
        # Not a BLAS dot product, whose rounding depends on the threads.
        self.effective_size = len(action) ** 2 / float(np.square(self.weights, out=action).sum())
        slots, parents = self._rule(self.weights, self.rng)
        self.positions[slots] = self.positions[parents]
        self.energies[slots] = self.energies[parents]
        return float(least / 2 - np.log(growth) / self._decay), slots, parents
