"""Where the data of a local model end."""

from dataclasses import dataclass

import numpy as np

from pes_core.domain import farthest_points, squared_distances
from pes_data import BoolArray, FloatArray, IntArray
from pes_nn.graph import pairs_within

_REACH, _SHELLS = 3.0, np.linspace(0.8, 2.8, 6)  # Å
_LANDMARKS, _CANDIDATES = 300, 20_000
_CLOSER = 0.85  # than the closest pair of those elements in the data
_LEAST_RADIUS = 0.35


def _describe(
    positions: FloatArray, kinds: IntArray, sizes: IntArray, n_kinds: int
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Return each atom's radial density of each element, and the close pairs with their lengths."""
    first, second = pairs = pairs_within(positions, sizes, _REACH)
    r = np.linalg.norm(positions[first] - positions[second], axis=1)
    shells = np.exp(-(((r[:, None] - _SHELLS) / 0.4) ** 2)) * np.cos(
        np.pi / 2 * r[:, None] / _REACH
    )
    slots = np.concatenate([first * n_kinds + kinds[second], second * n_kinds + kinds[first]])
    columns = [np.bincount(slots, np.tile(shell, 2), len(kinds) * n_kinds) for shell in shells.T]
    return np.array(columns, dtype=float).T.reshape(len(kinds), -1), pairs, r


@dataclass(frozen=True)
class Environments:
    """An atom is inside if its density is near that of a landmark atom of its element, and no
    neighbour is much closer than in the data."""

    landmarks: FloatArray  # (n, features)
    landmark_kinds: IntArray
    radii: FloatArray  # (elements,)
    closest: FloatArray  # (elements, elements)

    @classmethod
    def around(
        cls,
        positions: FloatArray,
        kinds: IntArray,
        sizes: IntArray,
        n_kinds: int,
        known: "Environments | None" = None,
    ) -> "Environments":
        densities, (first, second), r = _describe(positions, kinds, sizes, n_kinds)
        closest = np.full((n_kinds, n_kinds), 2.0) if known is None else known.closest.copy()
        np.minimum.at(closest, (kinds[first], kinds[second]), r)
        landmarks, radii = (
            [],
            np.full(n_kinds, _LEAST_RADIUS) if known is None else known.radii.copy(),
        )
        for kind in range(n_kinds):
            own = densities[kinds == kind]
            own = own[:: 1 + len(own) // _CANDIDATES]
            own = (
                own
                if known is None
                else np.vstack([known.landmarks[known.landmark_kinds == kind], own])
            )
            chosen, gap = (
                farthest_points(own, _LANDMARKS) if len(own) else (np.empty(0, np.int64), 0.0)
            )
            landmarks.append(own[chosen])
            radii[kind] = max(radii[kind], 3 * gap)
        owners = np.repeat(np.arange(n_kinds), list(map(len, landmarks)))
        return cls(np.vstack(landmarks), owners, radii, np.minimum(closest, closest.T))

    def outside(self, positions: FloatArray, kinds: IntArray, sizes: IntArray) -> BoolArray:
        """Mark the frames that have an atom outside."""
        densities, (first, second), r = _describe(positions, kinds, sizes, len(self.radii))
        strange = np.zeros(len(kinds), dtype=bool)
        for kind in np.unique(kinds):
            gaps = squared_distances(
                densities[kinds == kind], self.landmarks[self.landmark_kinds == kind]
            )
            strange[kinds == kind] = gaps.min(axis=1, initial=np.inf) > self.radii[kind] ** 2
        strange[first[r < _CLOSER * self.closest[kinds[first], kinds[second]]]] = True
        return np.logical_or.reduceat(strange, np.cumsum(sizes) - sizes)
