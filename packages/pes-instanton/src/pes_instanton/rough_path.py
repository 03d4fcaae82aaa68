"""A cheap estimate of a path and its action, to tell which paths matter."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from pes_core import EvaluationError
from pes_data import FloatArray
from pes_data.geometry import best_rotation, centred
from pes_instanton.space import Space, without_turning

_FIRST_LOOK = 12  # evaluations, after which a hopeless path is given up
_EVALUATIONS = 70
_FIRST_STEP = 0.3  # Å
_MOSTLY_OUTSIDE = 0.3  # of the images


@dataclass(frozen=True)
class RoughPath:
    positions: FloatArray  # (n, n_atoms, 3), at equal steps of action
    energies: FloatArray  # above the first well
    action: float  # infinite if the surface fails on the way, or has no data there


def rough_path(space: Space, guess: FloatArray, hopeless: float = np.inf) -> RoughPath:
    """Minimise ∫ √(2V) ds over the inner geometries of `guess`.

    The search stops early if the action stays above `hopeless`.
    """
    surface = space.surface
    masses = surface.molecule.masses
    path = centred(guess, masses) if surface.is_free else guess.copy()
    floor = np.linspace(0, space.bias, len(path))
    weights = space.scale.reshape(-1, 3) ** 2

    def squared_action(inner: FloatArray) -> tuple[float, FloatArray]:
        """The sum of squares has the same minimum, and spaces the images by equal action."""
        path[1:-1] = _FIRST_STEP * inner.reshape(path[1:-1].shape)
        energies, forces = surface.energy_and_forces(path[1:-1])
        energies = energies - space.minimum.energy - floor[1:-1]
        # Each link is measured with its two geometries turned onto each other.
        arms = centred(path, masses) if surface.is_free else path
        turns = best_rotation(arms[1:], arms[:-1], masses) if surface.is_free else np.eye(3)
        links = arms[1:] @ turns - arms[:-1]
        lengths = np.sum(weights * links**2, axis=(1, 2))
        heights = np.pad(np.abs(energies), 1)
        momenta = heights[1:] + heights[:-1]
        tensions = 2 * momenta[:, None, None] * weights * links
        slopes = (tensions @ turns.mT)[:-1] - tensions[1:]
        slopes -= (np.sign(energies) * (lengths[1:] + lengths[:-1]))[:, None, None] * forces
        return (len(path) - 1) * float(momenta @ lengths), (len(path) - 1) * _FIRST_STEP * slopes.ravel()

    inner = path[1:-1].ravel() / _FIRST_STEP
    try:
        for evaluations in (_FIRST_LOOK, _EVALUATIONS):
            options = {"maxfun": evaluations, "ftol": 1e-4, "maxcor": 30}
            best = minimize(squared_action, inner, jac=True, method="L-BFGS-B", options=options)
            inner = best.x
            if best.fun > hopeless**2:
                break
        path[1:-1] = _FIRST_STEP * inner.reshape(path[1:-1].shape)
        energies = surface.energy(path) - space.minimum.energy
    except EvaluationError:
        return RoughPath(guess, floor, np.inf)
    is_known = np.isfinite(best.fun) and surface.outside(path).mean() <= _MOSTLY_OUTSIDE
    action = float(np.sqrt(best.fun)) if is_known else np.inf
    return RoughPath(without_turning(surface, path), energies, action)
