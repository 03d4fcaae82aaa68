"""A cheap estimate of the action between two wells, to tell which of them matter."""

import numpy as np
from scipy.optimize import minimize

from pes_core import EvaluationError, StationaryPoint, Surface
from pes_core.paths import interpolate
from pes_data import FloatArray
from pes_instanton.space import Space

_IMAGES, _EVALUATIONS = 9, 80


def rough_action(surface: Surface, minimum: StationaryPoint, end: FloatArray) -> float:
    """Minimise ∫ √(2V) ds over a few images; infinite if the surface fails on the way."""
    space, shares = Space(surface, minimum), np.linspace(0, 1, _IMAGES + 2)
    # The bump keeps atoms that trade places from meeting head on.
    bump = np.sin(np.pi * shares)[:, None, None] * np.random.default_rng(0).normal(
        0, 0.05, end.shape
    )
    beads = space.beads(interpolate(surface, minimum.positions, end, shares) + bump)
    unit = 0.3 * space.scale  # Cartesian variables, in which the first step is 0.3 Å

    def squared_action(inner: FloatArray) -> tuple[float, FloatArray]:
        """The sum of squares has the same minimum, and spaces the images by equal action."""
        beads[1:-1] = inner.reshape(_IMAGES, -1) * unit
        energies, gradients = space.energies_and_gradients(beads[1:-1])
        heights, links = np.pad(np.abs(energies), 1), np.diff(beads, axis=0)
        momenta, lengths = heights[1:] + heights[:-1], np.sum(links**2, axis=1)
        slopes = (np.sign(energies) * (lengths[1:] + lengths[:-1]))[:, None] * gradients
        slopes -= 2 * np.diff(momenta[:, None] * links, axis=0)
        return float(momenta @ lengths), (slopes * unit).ravel()

    start, options = (beads[1:-1] / unit).ravel(), {"maxfun": _EVALUATIONS, "ftol": 1e-5}
    try:
        best = minimize(squared_action, start, jac=True, method="L-BFGS-B", options=options)
    except EvaluationError:
        return np.inf
    if surface.outside(space.positions(beads)).mean() > 0.3 or not np.isfinite(best.fun):
        return np.inf
    return float(np.sqrt((_IMAGES + 1) * best.fun))
