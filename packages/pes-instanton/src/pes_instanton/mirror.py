"""Hessians on the second half of a symmetric path from those on the first."""

import numpy as np
from scipy.interpolate import CubicSpline

from pes_core.paths import aligned
from pes_data import FloatArray, IntArray
from pes_data.geometry import best_rotation, centred
from pes_instanton.space import Space, arc_shares

_ON_THE_PATH = 3e-4  # Å


def mirrored(
    space: Space, beads: FloatArray, nodes: IntArray, hessians: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Return the arc shares and Hessians of the images of `nodes` under an operation that reverses
    the path, or None if none does."""
    shares, masses = arc_shares(beads), space.surface.molecule.masses
    distinct = np.unique(np.round(shares, 5), return_index=True)[1]
    curve = CubicSpline(shares[distinct], beads[distinct])
    for operation in space.exchanges:
        images, places = operation(space.positions(beads[nodes])), 1 - shares[nodes]
        for _ in range(3):
            laid = space.beads(aligned(space.surface, images, space.positions(curve(places))))
            ahead = curve(np.clip(places, 0.01, 0.99), 1)
            moves = np.vecdot(laid - curve(places), ahead) / np.vecdot(ahead, ahead)
            places = np.minimum(places + moves, 1)
        targets = space.positions(curve(places))
        if np.abs(aligned(space.surface, images, targets) - targets).max() < _ON_THE_PATH:
            turns = best_rotation(centred(images, masses), centred(targets, masses), masses)
            shuffle = np.eye(len(masses))[:, operation.order]
            maps = np.kron(shuffle, np.reshape(operation.matrix, (3, 3)) @ turns)
            return places, maps.mT @ hessians @ maps
    return None
