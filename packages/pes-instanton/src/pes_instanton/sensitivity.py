"""How ln Δ changes, to first order, when u is added to the surface.

Three things change: the action, by δ Σ (u − u at the minimum); the Hessians, by ∇²u; and the
Hessians again, because the path and the minimum move. The last two enter as tr(J⁻¹ dJ).
"""

import numpy as np
from scipy.interpolate import CubicSpline

from pes_core import Surface
from pes_core.uncertainty import Functional, curvature_functional, curvature_slopes
from pes_data import FloatArray
from pes_instanton.hessians import HessianSpline, node_beads
from pes_instanton.kink import Fluctuations, Kink, chain_eigenvalues
from pes_instanton.relaxation import Chain, InverseHessian
from pes_instanton.space import Space, arc_shares
from pes_instanton.splitting import Splitting

NODES = 13
_NEGLIGIBLE_SHARE = 1e-3


def splitting_sensitivity(surface: Surface, found: Splitting, nodes: int = NODES) -> Functional:
    """Return L, with L[u] = d ln Δ, for a result on `surface`. u must keep the wells equivalent."""
    space = Space(surface, found.minimum)
    return Functional.sum(
        share * term
        for share, kind in zip(found.shares, found.rearrangements)
        if abs(share) > _NEGLIGIBLE_SHARE
        for term in kink_terms(space, kind.kink, nodes)
    )


def kink_terms(space: Space, kink: Kink, count: int) -> tuple[Functional, Functional, Functional]:
    """Return the parts of d ln Δ from the action, from ∇²u and from the moves."""
    beads, step, minimum = space.beads(kink.positions), kink.step, space.minimum
    spline = kink.spline or HessianSpline.along(space, beads, count)
    hessians = spline.at(space, beads, Chain.on(space, beads, step, spline).gradients)
    shares = arc_shares(beads)
    nodes = node_beads(shares, count)
    # Each quantity at the beads is a spline through its values at the nodes.
    weights = CubicSpline(shares[nodes], np.eye(len(nodes)))(shares)
    positions = np.concatenate([kink.positions[nodes], minimum.positions[None]])

    times = -(1 - 1 / (2 * kink.action)) * step * np.append(weights.sum(axis=0), -len(beads))
    action = Functional(positions, times, np.zeros_like(positions))

    vectors = minimum.modes.vectors.reshape(len(minimum.modes.quanta), -1)
    squares = minimum.modes.quanta**2
    spreads = np.sum(1 / (squares[:, None] + chain_eigenvalues(len(beads), step)), axis=1)
    along = np.tensordot(weights, Fluctuations(beads, hessians, step).covariances(), (0, 0))
    matrices = np.concatenate([-along, [vectors.T * spreads @ vectors]]) / 2
    matrices /= np.outer(space.scale, space.scale)
    curvature = curvature_functional(positions, matrices, space.surface.is_free)

    pulls = curvature_slopes(space.surface, positions, matrices).reshape(len(positions), -1)
    pulls /= space.scale
    on_beads = np.zeros_like(beads)
    on_beads[nodes] = pulls[:-1]
    moves: FloatArray = np.vstack(
        [
            weights.T @ InverseHessian(beads, step, hessians, damping=1e-3)(on_beads),
            vectors.T @ (vectors @ pulls[-1] / squares),
        ]
    )
    shift = Functional(positions, 0 * times, (moves / space.scale).reshape(positions.shape))
    return action, curvature, shift
