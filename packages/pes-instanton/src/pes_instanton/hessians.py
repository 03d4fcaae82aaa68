"""Hessians at every bead from a few along the path."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from pes_data import FloatArray, IntArray
from pes_instanton.mirror import mirrored
from pes_instanton.space import Space, arc_shares

_BEADS_AT_ONCE = 256


def node_beads(shares: FloatArray, count: int) -> IntArray:
    """Return up to `count` beads, spread along the path and somewhat denser near the wells."""
    even = np.linspace(0, 1, count)
    wanted = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    nearest = np.rint(np.interp(wanted, shares, np.arange(len(shares)))).astype(np.int64)
    nearest[[0, -1]] = 0, len(shares) - 1
    # Beads at rest in a well coincide, and a spline cannot pass through them all.
    return nearest[np.unique(np.round(shares[nearest], 7), return_index=True)[1]]


@dataclass(frozen=True)
class HessianSpline:
    """A cubic spline in arc length."""

    shares: FloatArray
    hessians: FloatArray

    @classmethod
    def along(
        cls, space: Space, beads: FloatArray, count: int, known: "HessianSpline | None" = None
    ) -> "HessianSpline":
        """`known` holds Hessians at some of these very beads."""
        shares = arc_shares(beads)
        nodes = node_beads(shares, count)
        found = dict(zip(known.shares, known.hessians)) if known else {}

        def at(wanted: IntArray) -> FloatArray:
            new = [node for node in wanted if shares[node] not in found]
            found.update(zip(shares[new], space.hessians(beads[new]) if new else ()))
            return np.array([found[share] for share in shares[wanted]])

        if space.surface.has_costly_hessian and space.surface.is_free and len(nodes) > 4:
            half = nodes[: np.argmin(np.abs(shares[nodes] - 0.5)) + 1]
            if images := mirrored(space, beads, half[:-1], at(half)[:-1]):
                places = np.concatenate([shares[half], images[0][::-1]])
                if np.all(np.diff(places) > 0):
                    return cls(places, np.concatenate([at(half), images[1][::-1]]))
        return cls(shares[nodes], at(nodes))

    def thinned(self) -> "HessianSpline":
        """Drop every other node; the change in a result bounds the error of interpolation."""
        kept = np.unique([*range(0, len(self.shares), 2), len(self.shares) - 1])
        return HessianSpline(self.shares[kept], self.hessians[kept])

    def plainly(self, beads: FloatArray) -> FloatArray:
        return CubicSpline(self.shares, self.hessians)(arc_shares(beads))

    def at(self, space: Space, beads: FloatArray, gradients: FloatArray) -> FloatArray:
        hessians = self.plainly(beads)
        if space.surface.is_free:
            for start in range(0, len(beads), _BEADS_AT_ONCE):
                part = slice(start, start + _BEADS_AT_ONCE)
                hessians[part] = obey_rigid_motion(
                    space.scale, beads[part], gradients[part], hessians[part]
                )
        return hessians


def obey_rigid_motion(
    scale: FloatArray, beads: FloatArray, gradients: FloatArray, hessians: FloatArray
) -> FloatArray:
    """Make translation leave the gradient alone, and rotation turn it, exactly.

    These directions have eigenvalues near (π/τ)², which errors in a Hessian would swamp.
    """
    n_beads, roots = len(beads), scale[::3, None]
    atoms, slopes = beads.reshape(n_beads, -1, 3), gradients.reshape(n_beads, -1, 3)
    atoms = atoms - roots * np.sum(roots * atoms, axis=1, keepdims=True) / np.sum(roots**2)
    motions, responses = np.zeros((2, *atoms.shape, 6))
    for k, axis in enumerate(np.eye(3)):
        motions[..., k] = roots * axis
        motions[..., 3 + k], responses[..., 3 + k] = np.cross(axis, atoms), np.cross(axis, slopes)
    basis, sizes, mixing = np.linalg.svd(motions.reshape(n_beads, -1, 6), full_matrices=False)
    real = sizes > 1e-3 * sizes[:, :1]  # a linear molecule has only five
    basis = basis * real[:, None]
    wanted = responses.reshape(n_beads, -1, 6) @ mixing.mT * (real / (sizes + 1e-30))[:, None]
    miss = wanted - hessians @ basis
    miss -= basis @ (basis.mT @ miss) / 2
    correction = miss @ basis.mT
    return hessians + correction + correction.mT
