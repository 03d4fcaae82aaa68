"""Energies, frequencies and curvature along the minimum-energy path, with ħ = 1 and unit masses."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline

from pes_core.modes import QUANTUM, internal_basis
from pes_core.reaction import Reaction
from pes_data import FloatArray
from pes_data.units import WAVENUMBER
from pes_rates.internals import Internal, choose_internals, curvilinear_terms

_NOISE = 20 * WAVENUMBER  # modes that become rotations pass through zero


@dataclass(frozen=True)
class ImaginaryStretch:
    start: float  # √u Å
    end: float
    largest: float  # eV


@dataclass(frozen=True, eq=False)
class Profile:
    """Rows run from reactants to products. Lengths are √u Å / QUANTUM, so that ω is in eV."""

    arc: FloatArray  # (n,)
    points: FloatArray  # (n, 3N)
    tangents: FloatArray
    curvatures: FloatArray
    energies: FloatArray  # (n,), from the saddle's
    quanta: FloatArray  # (n, modes), ascending; imaginary ones are negative
    modes: FloatArray  # (n, modes, 3N)
    scale: FloatArray  # (3N,): points / positions
    internals: tuple[Internal, ...]

    @property
    def positions(self) -> FloatArray:
        return (self.points / self.scale).reshape(len(self.arc), -1, 3)

    @cached_property
    def real_quanta(self) -> FloatArray:
        return np.maximum(self.quanta, 0)

    @cached_property
    def adiabatic(self) -> FloatArray:
        """The ground-state curve Va."""
        return self.energies + self.real_quanta.sum(axis=1) / 2

    def reversed(self) -> "Profile":
        rows = {f.name: getattr(self, f.name)[::-1] for f in fields(self)[:7]}
        return replace(self, **rows | {name: -rows[name] for name in ("arc", "tangents")})

    def imaginary_stretches(self) -> list[ImaginaryStretch]:
        flagged = np.flatnonzero(self.quanta[:, 0] < -_NOISE)
        runs = np.split(flagged, np.flatnonzero(np.diff(flagged) > 1) + 1) if flagged.size else []
        return [
            ImaginaryStretch(
                QUANTUM * float(self.arc[run[0]]),
                QUANTUM * float(self.arc[run[-1]]),
                -float(self.quanta[run, 0].min()),
            )
            for run in runs
        ]

    def effective_mass(self) -> FloatArray:
        """Of small-curvature tunnelling, relative to the true one."""
        couplings = (self.modes @ self.curvatures[..., None])[..., 0]
        size = np.linalg.norm(couplings, axis=1)
        stiffness = np.linalg.norm(couplings * self.real_quanta, axis=1)
        turning = np.sqrt(size / (stiffness + 1e-300))
        a, slope = size * turning, np.gradient(turning, self.arc)
        return np.exp(np.minimum(0, slope**2 - 2 * a - a**2))


def path_profile(
    reaction: Reaction, spacing: float, coordinates: Sequence[Sequence[int]] | None
) -> Profile:
    """`coordinates` are the user's internal ones, none for automatic, or None for Cartesian."""
    surface, masses = reaction.surface, reaction.surface.molecule.masses
    arc, positions = reaction.path(spacing)
    scale = np.repeat(np.sqrt(masses), 3) / QUANTUM
    arc, points = arc / QUANTUM, positions.reshape(len(arc), -1) * scale
    energies, forces = surface.energy_and_forces(positions)
    hessians = surface.hessian(positions)
    internals = () if coordinates is None else choose_internals(reaction, positions, coordinates)
    if internals:
        hessians -= curvilinear_terms(internals, positions, -forces.reshape(len(arc), 1, -1))[:, 0]
    # The gradient's direction is too sensitive to tiny departures from the path to serve.
    curve = CubicSpline(arc, points)
    tangents = curve(arc, 1) / np.linalg.norm(curve(arc, 1), axis=1, keepdims=True)
    is_linear = len(reaction.saddle.modes.quanta) == len(scale) - 5
    bases = np.array([internal_basis(x, masses, is_linear=is_linear) for x in positions])
    across = bases @ np.linalg.svd(tangents[:, None] @ bases)[2][:, 1:].mT
    squares, vectors = np.linalg.eigh(across.mT @ (hessians / np.outer(scale, scale)) @ across)
    return Profile(
        arc,
        points,
        tangents,
        curve(arc, 2),
        energies - reaction.saddle.energy,
        np.sign(squares) * np.sqrt(np.abs(squares)),
        (across @ vectors).mT,
        scale,
        tuple(internals),
    )
