"""Derivatives on the second half of a symmetric path from those on the first."""

import numpy as np
from scipy.interpolate import CubicSpline

from pes_core.paths import aligned
from pes_data import FloatArray
from pes_data.geometry import best_rotation, centred
from pes_instanton.space import Space

_ON_THE_PATH = 3e-4  # Å
_PROJECTIONS = 3  # of an image onto the path


def mirrored(
    space: Space, beads: FloatArray, nodes: FloatArray, node_shares: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Find an operation that reverses the path, or return None.

    `nodes` (n, f) lie on its first half. Return the arc shares of their images, and the matrices
    (n, f, f) that take row vectors there.
    """
    shares = space.shares(beads)
    masses = space.surface.molecule.masses
    distinct = np.unique(np.round(shares, 5), return_index=True)[1]
    curve = CubicSpline(shares[distinct], beads[distinct])
    for operation in space.exchanges:
        images = operation(space.positions(nodes))
        places = 1 - node_shares
        for _ in range(_PROJECTIONS):
            laid = space.beads(aligned(space.surface, images, space.positions(curve(places))))
            ahead = curve(np.clip(places, 0.01, 0.99), 1)
            moves = np.vecdot(laid - curve(places), ahead) / np.vecdot(ahead, ahead)
            places = np.minimum(places + moves, 1)
        targets = space.positions(curve(places))
        if np.abs(aligned(space.surface, images, targets) - targets).max() < _ON_THE_PATH:
            turns = best_rotation(centred(images, masses), centred(targets, masses), masses)
            shuffle = np.eye(len(masses))[:, operation.order]
            return places, np.kron(shuffle, np.reshape(operation.matrix, (3, 3)) @ turns)
    return None
