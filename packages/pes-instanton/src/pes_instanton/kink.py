"""One instanton at one temperature and number of beads."""

import math
from dataclasses import dataclass, field

import numpy as np

from pes_core import ConvergenceError, NormalModes
from pes_core.modes import modes_from_hessian
from pes_data import FloatArray, Molecule
from pes_data.units import BOLTZMANN
from pes_instanton.banded import BandedFactor
from pes_instanton.hessians import HessianSpline
from pes_instanton.relaxation import action
from pes_instanton.space import arc_shares, mass_scale

# Of the next eigenvalue: the slowest rotation's, or a fifth of the softest mode's.
_MAX_SLIDING = 0.1


class PinnedKinkError(ConvergenceError):
    """The kink does not slide freely: the beads are too few, or the Hessians too rough."""


def splitting_of(action: float, phi: float) -> float:
    """Return Δ = (2/Φ) √(S/2π) exp(−S) in eV, for Φ in 1/eV."""
    return 2 / phi * math.sqrt(action / (2 * math.pi)) * math.exp(-action)


@dataclass(frozen=True)
class Kink:
    temperature: float  # K
    positions: FloatArray  # (n_beads, n_atoms, 3), equally spaced in imaginary time
    energies: FloatArray  # (n_beads,), above the wells
    action: float  # S / ħ
    phi: float  # Φ / ħ, in 1/eV
    spline: HessianSpline | None = field(default=None, repr=False)  # the Hessians behind Φ

    @property
    def splitting(self) -> float:
        return splitting_of(self.action, self.phi)

    @property
    def step(self) -> float:
        """δ / ħ, in 1/eV."""
        return 1 / (BOLTZMANN * self.temperature * len(self.positions))

    def local_modes(self, molecule: Molecule, is_free: bool = True) -> list[NormalModes]:
        """Return normal modes along the path, from the Hessians that are known already."""
        assert self.spline is not None
        scale = mass_scale(molecule)
        shares = arc_shares(self.positions.reshape(len(self.positions), -1) * scale)
        nodes = self.positions[np.abs(shares - self.spline.shares[:, None]).argmin(axis=1)]
        hessians = self.spline.hessians * np.outer(scale, scale)
        return [modes_from_hessian(molecule, x, h, is_free) for x, h in zip(nodes, hessians)]


def kink_from_path(
    modes: NormalModes,
    positions: FloatArray,
    energies: FloatArray,
    hessians: FloatArray,
    temperature: float,
) -> Kink:
    """Evaluate an optimised path: beads (Å), their energies above the minimum (eV) and Hessians
    (eV/Å²), given the modes of that minimum."""
    scale = mass_scale(modes.molecule)
    beads = positions.reshape(len(positions), -1) * scale
    step = 1 / (BOLTZMANN * temperature * len(beads))
    phi = fluctuation_factor(beads, hessians / np.outer(scale, scale), step, modes.quanta)
    return Kink(temperature, positions, energies, action(beads, energies, step), phi)


class Fluctuations:
    """J, with fixed ends, in the directions orthogonal to the mode that slides the kink.

    That mode's eigenvalue is near zero and of either sign. A spring on the fastest bead lifts it,
    so that Cholesky's factorisation applies, and is then taken out again exactly.
    """

    def __init__(self, beads: FloatArray, hessians: FloatArray, step: float) -> None:
        tangent = np.gradient(beads, axis=0)
        fastest = np.argmax(np.sum(tangent**2, axis=1))
        self._pin = np.zeros_like(beads)
        self._pin[fastest] = tangent[fastest] / (np.linalg.norm(tangent[fastest]) * step)
        self.pinned, self._step = hessians.copy(), step
        self.pinned[fastest] += np.outer(self._pin[fastest], self._pin[fastest])
        self.factor = BandedFactor(self.pinned, step, 0.0, free_ends=False)
        if not self.factor.is_positive:
            raise PinnedKinkError(
                f"With {len(beads)} beads the path is not a minimum of the action."
            )
        response = self.factor.solve(self._pin)
        self._size, held = np.vdot(response, response), np.vdot(self._pin, response)
        self.mode = response / np.sqrt(self._size)
        self._slack = 1 - held  # det J / det(J + spring)
        self.eigenvalue = float(self._slack * held / self._size)
        self.overlap = float(abs(np.vdot(self.mode, tangent)) / np.linalg.norm(tangent))

    def log_determinant(self) -> float:
        """ln det′J = ln(det J · vᵀJ⁻¹v), with J⁻¹ by Sherman and Morrison."""
        ratio = self._size + self._slack * np.vdot(self.mode, self.factor.solve(self.mode))
        if ratio <= 0:
            raise PinnedKinkError(f"With {len(self.mode)} beads the path is not a minimum.")
        return self.factor.log_determinant() + math.log(ratio)

    def covariances(self) -> FloatArray:
        """Return the diagonal blocks (n_beads, f, f) of J⁻¹ without the sliding mode."""
        coupling = self._step**-4
        blocks = self.pinned + 2 / self._step**2 * np.eye(self.pinned.shape[1])
        blocks[0] = np.linalg.inv(blocks[0])
        for i in range(1, len(blocks)):
            blocks[i] = np.linalg.inv(blocks[i] - coupling * blocks[i - 1])
        for i in reversed(range(len(blocks) - 1)):
            blocks[i] += coupling * blocks[i] @ blocks[i + 1] @ blocks[i]
        # The spring changes the inverse only by terms that hold the mode, which is projected out.
        response = self.factor.solve(self.mode)
        response -= np.vdot(self.mode, response) / 2 * self.mode
        half = self.mode[:, :, None] * response[:, None]
        return blocks - half - half.mT


def chain_eigenvalues(n_beads: int, step: float) -> FloatArray:
    """Return the eigenvalues of J for one free coordinate."""
    return (2 / step * np.sin(np.arange(1, n_beads + 1) * np.pi / (2 * n_beads + 2))) ** 2


def fluctuation_factor(
    beads: FloatArray, hessians: FloatArray, step: float, quanta: FloatArray
) -> float:
    """Return Φ = √(det′J / det J₀).

    Translations and rotations stay in: with fixed ends they are not zero modes, and they cancel.
    """
    n_beads, size = beads.shape
    squares = np.concatenate([np.zeros(size - len(quanta)), quanta**2])
    chain, kink = chain_eigenvalues(n_beads, step), Fluctuations(beads, hessians, step)
    allowed = _MAX_SLIDING * max(chain[0], 0.2 * np.min(quanta**2))
    if abs(kink.eigenvalue) > allowed or kink.overlap < 0.9:
        raise PinnedKinkError(f"With {n_beads} beads the kink is pinned to them and cannot slide.")
    return math.exp((kink.log_determinant() - np.log(squares[:, None] + chain).sum()) / 2)
