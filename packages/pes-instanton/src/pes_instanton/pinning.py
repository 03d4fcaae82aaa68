"""A kink held on a dividing plane, and the Gaussian fluctuations of a chain of beads.

M is the second derivative of the action: 2/δ + δH on its diagonal and −1/δ beside it. The first
bead is tied to a fixed one. The last is free, which projects a molecule onto J = 0.
"""

import math
from dataclasses import dataclass

import numpy as np

from pes_core import ConvergenceError
from pes_core.modes import internal_basis
from pes_data import FloatArray
from pes_instanton.banded import BandedFactor
from pes_instanton.space import Space

STIFFNESS = 1e6  # of the spring that stands for the plane, over that between two beads


class CoarseKinkError(ConvergenceError):
    """The chain is not a minimum of the action: its beads are too few, or its Hessians rough."""


@dataclass(frozen=True)
class Pin:
    """One bead is held on the plane with this unit normal, which points towards the other well."""

    bead: int
    normal: FloatArray

    @classmethod
    def across(cls, space: Space, beads: FloatArray, bead: int) -> "Pin":
        """The plane at right angles to the path and to every rigid motion."""
        surface = space.surface
        positions = space.positions(beads[bead, None])[0]
        internal = internal_basis(positions, surface.molecule.masses, surface.is_free)
        tangent = internal @ (internal.T @ (beads[bead + 1] - beads[bead - 1]))
        return cls(bead, tangent / np.linalg.norm(tangent))

    def speed(self, beads: FloatArray, step: float) -> float:
        return float(self.normal @ (beads[self.bead + 1] - beads[self.bead - 1])) / (2 * step)

    def first_share(self, n_beads: int) -> float:
        """The share of the time that lies before the plane."""
        return (self.bead + 0.5) / n_beads

    def reversed(self, n_beads: int) -> "Pin":
        return Pin(n_beads - 1 - self.bead, -self.normal)

    def stiffened(self, hessians: FloatArray, step: float) -> FloatArray:
        held = hessians.copy()
        held[self.bead] += STIFFNESS / step**2 * np.outer(self.normal, self.normal)
        return held


def chain_eigenvalues(n_beads: int, step: float, free_end: bool) -> FloatArray:
    """Return the eigenvalues of M / δ for one coordinate with no potential."""
    waves = np.arange(1, n_beads + 1)
    phases = (waves - 0.5) / (n_beads + 0.5) if free_end else waves / (n_beads + 1)
    return (2 / step * np.sin(np.pi * phases / 2)) ** 2


def log_prefactor(
    beads: FloatArray,
    hessians: FloatArray,
    step: float,
    pin: Pin,
    quanta: tuple[FloatArray, FloatArray],
) -> float:
    """Return ln(h₀ / eV) + S, given the two wells' quanta.

    It is the mean of the values with either end free. Rigid motions stay in, and cancel.
    """
    n_beads, size = beads.shape
    held = pin.stiffened(hessians, step)
    factors = [BandedFactor(held, step, 0.0, ends) for ends in ((False, True), (True, False))]
    speed = pin.speed(beads, step)
    if speed <= 0 or not all(factor.is_positive for factor in factors):
        raise CoarseKinkError(f"With {n_beads} beads the path is not a minimum of the action.")
    of_kink = sum(factor.log_determinant() for factor in factors) / 2

    chain = chain_eigenvalues(n_beads, step, free_end=True)
    first, other = (
        np.log(np.pad(well**2, (size - len(well), 0))[:, None] + chain).sum() for well in quanta
    )
    share = pin.first_share(n_beads)
    of_wells = share * first + (1 - share) * other
    flux = speed * math.sqrt(STIFFNESS / (2 * math.pi * step))
    return math.log(flux) + (of_wells - of_kink) / 2


class Covariances:
    """G = M⁻¹ in time and memory linear in the beads.

    `blocks` are its diagonal blocks (n_beads, f, f). For i < j, G_ij is the product of
    `carries[i]` to `carries[j − 1]` with `blocks[j]`.
    """

    def __init__(
        self, hessians: FloatArray, step: float, pin: Pin | None, free_end: bool = True
    ) -> None:
        n_beads, size, _ = hessians.shape
        diagonal = 2 * np.eye(size) + step**2 * hessians
        diagonal[-1] -= free_end * np.eye(size)
        self.carries = np.empty_like(diagonal)
        carry = np.zeros((size, size))
        for i in range(n_beads):
            carry = np.linalg.inv(diagonal[i] - carry)
            if pin and i == pin.bead:
                along = carry @ pin.normal
                carry = carry - np.outer(along, along) / (pin.normal @ along)
            self.carries[i] = carry
        self.blocks = step * self.carries
        for i in reversed(range(n_beads - 1)):
            self.blocks[i] += self.carries[i] @ self.blocks[i + 1] @ self.carries[i]
        self._step = step

    def times(self, vectors: FloatArray) -> FloatArray:
        """Apply G to an array (n_beads, f)."""
        swept = vectors.copy()
        for i in range(1, len(swept)):
            swept[i] += self.carries[i - 1] @ swept[i - 1]
        following = np.zeros(swept.shape[1])
        for i in reversed(range(len(swept))):
            following = swept[i] = self.carries[i] @ (self._step * swept[i] + following)
        return swept
