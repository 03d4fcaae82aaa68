"""The work of the forces between similar frames, which must equal the fall in energy."""

from dataclasses import dataclass

import numpy as np

from pes_data.arrays import FloatArray, IntArray
from pes_data.geometry import pair_distances

_SAME_SHAPE = 1e-10  # 1/Å², in the sum of squares of inverse distances


@dataclass(frozen=True)
class Steps:
    """Straight steps from some frames to others, each turned to lie nearest to its start."""

    by_start: FloatArray  # eV: the rise in energy that the start's forces predict
    by_end: FloatArray  # eV: the same from the end's
    length: FloatArray  # Å
    force_change: FloatArray  # eV/Å

    @classmethod
    def between(
        cls, positions: FloatArray, forces: FloatArray, starts: IntArray, ends: IntArray
    ) -> "Steps":
        """`starts` and `ends` are indices of frames, and give the steps their shape."""
        arms = positions - positions.mean(axis=1, keepdims=True)
        starts, ends = np.broadcast_arrays(starts, ends)
        # A mirror image has the same energy and may lie closer, so the turn need not be proper.
        left, _, right = np.linalg.svd(np.swapaxes(arms[ends], -1, -2) @ arms[starts])
        turn = left @ right
        step = arms[ends] @ turn - arms[starts]
        end_forces = forces[ends] @ turn
        return cls(
            -np.sum(forces[starts] * step, axis=(-1, -2)),
            -np.sum(end_forces * step, axis=(-1, -2)),
            np.linalg.norm(step, axis=(-1, -2)),
            np.linalg.norm(end_forces - forces[starts], axis=(-1, -2)),
        )

    @property
    def rise(self) -> FloatArray:
        """The change in energy by the trapezoid rule."""
        return (self.by_start + self.by_end) / 2


def separations(positions: FloatArray, others: FloatArray) -> FloatArray:
    """Return how unlike geometries are, atom for atom: (n, n_others), infinite for copies."""
    shapes = 1 / pair_distances(positions)
    other_shapes = 1 / pair_distances(others) - shapes.mean(axis=0)
    shapes -= shapes.mean(axis=0)
    squares = np.vecdot(shapes, shapes)[:, None] + np.vecdot(other_shapes, other_shapes)
    squares -= 2 * shapes @ other_shapes.T
    squares[squares < _SAME_SHAPE] = np.inf
    return squares
