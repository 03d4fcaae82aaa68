"""One instanton at one temperature and number of beads."""

import math
from dataclasses import dataclass, field

import numpy as np

from pes_core import NormalModes
from pes_core.modes import modes_from_hessian
from pes_data import FloatArray, Molecule
from pes_data.units import BOLTZMANN
from pes_instanton.hessians import HessianSpline
from pes_instanton.pinning import Pin
from pes_instanton.space import arc_shares, mass_scale


def fluctuation_factor(action: float, log_prefactor: float) -> float:
    """Return the Φ (1/eV) for which 2h₀ = (2/Φ) √(S/2π) exp(−S)."""
    return math.sqrt(action / (2 * math.pi)) * math.exp(-log_prefactor)


@dataclass(frozen=True)
class Kink:
    temperature: float  # K
    positions: FloatArray  # (n_beads, n_atoms, 3), equally spaced in imaginary time
    energies: FloatArray  # (n_beads,), above the first well
    action: float  # S / ħ
    log_prefactor: float  # ln(h₀ / eV) + S
    pin: Pin = field(repr=False)
    spline: HessianSpline = field(repr=False)  # the Hessians behind the prefactor

    @property
    def log_element(self) -> float:
        """ln(h₀ / eV), which does not underflow."""
        return self.log_prefactor - self.action

    @property
    def double_step_share(self) -> float:
        """Beside h, the element of two overlapping steps, as it is for a pendulum. The tunnelling
        matrix leaves it out, which matters only if the second step leads on to a third well."""
        quantum = 4 * float(self.energies.max()) / self.action
        overlap = np.euler_gamma + math.log(4 * self.action)
        return math.exp(self.log_element) / quantum * overlap

    @property
    def step(self) -> float:
        """δ / ħ, in 1/eV."""
        return 1 / (BOLTZMANN * self.temperature * len(self.positions))

    def local_modes(self, molecule: Molecule, is_free: bool = True) -> list[NormalModes]:
        """Return normal modes along the path, from the Hessians that are known already."""
        scale = mass_scale(molecule)
        shares = arc_shares(self.positions.reshape(len(self.positions), -1) * scale)
        nodes = self.positions[np.abs(shares - self.spline.shares[:, None]).argmin(axis=1)]
        hessians = self.spline.hessians * np.outer(scale, scale)
        return [modes_from_hessian(molecule, x, h, is_free) for x, h in zip(nodes, hessians)]
