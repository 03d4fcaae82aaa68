"""Tunnelling along the path (ZCT, SCT), and the thermal average of any probability."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.special import expit, logsumexp

from pes_data import FloatArray
from pes_data.units import BOLTZMANN

_FINE = 16  # points between two of the path's
_ENERGIES = 120


@dataclass(frozen=True)
class Barrier:
    """A curve on a fine grid, and the energies from `lowest` to its top at which to tunnel."""

    arc: FloatArray
    heights: FloatArray
    lowest: float

    @classmethod
    def of(cls, arc: FloatArray, heights: FloatArray, lowest: float) -> "Barrier":
        fine = np.interp(np.arange(_FINE * (len(arc) - 1) + 1) / _FINE, np.arange(len(arc)), arc)
        return cls(fine, CubicSpline(arc, heights)(fine), lowest)

    @property
    def top(self) -> float:
        return float(self.heights.max())

    def quadrature(self, count: int = _ENERGIES) -> tuple[FloatArray, FloatArray]:
        nodes, weights = np.polynomial.legendre.leggauss(count)
        span = (self.top - self.lowest) / 2
        return self.lowest + span * (nodes + 1), span * weights

    def turning_point(self, energy: float, side: int) -> float:
        """The outermost arc length, on side −1 or 1, at which the curve reaches `energy`."""
        arc, heights = self.arc[::-side], self.heights[::-side]
        first = int(np.argmax(heights >= energy))
        around = slice(max(first - 1, 0), first + 1)
        return float(np.interp(energy, heights[around], arc[around]))

    def probabilities(
        self, arc: FloatArray | None = None, masses: FloatArray | None = None
    ) -> FloatArray:
        """Return 1 / (1 + exp 2θ) at the quadrature's energies, for relative `masses` along
        `arc`."""
        mass = 1.0 if masses is None else PchipInterpolator(arc, masses)(self.arc)
        momenta = np.sqrt(2 * mass * np.maximum(self.heights - self.quadrature()[0][:, None], 0))
        return expit(-2 * np.trapezoid(momenta, self.arc))

    def log_terms(self, probabilities: FloatArray, temperatures: FloatArray) -> FloatArray:
        """Return ln of each energy's share of κ − 1, (temperatures, energies)."""
        energies, weights = self.quadrature()
        beta = 1 / (BOLTZMANN * temperatures[:, None])
        depths = beta * (self.top - energies)
        return (
            np.log(beta * weights * np.maximum(probabilities, 1e-300))
            + depths
            + np.log(-np.expm1(-2 * depths))
        )

    def log_kappa(self, probabilities: FloatArray, temperatures: FloatArray) -> FloatArray:
        """κ = 1 + 2β ∫ P sinh β(top − E) dE, which includes reflection above the barrier."""
        return np.logaddexp(0, logsumexp(self.log_terms(probabilities, temperatures), axis=1))
