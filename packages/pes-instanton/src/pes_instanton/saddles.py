"""The saddle beneath a tunnelling path, verified to join the same two wells."""

import numpy as np
from scipy.optimize import minimize

from pes_core import StationaryPoint, find_minimum, find_saddle
from pes_core.modes import internal_basis
from pes_core.paths import same_geometry
from pes_data import FloatArray, PesError
from pes_instanton.kink import Kink
from pes_instanton.space import Space

_PUSH = 0.1  # Å, off the saddle on either side
_NEAR_ENOUGH = 1e-3  # eV/Å, for a search on the dividing plane


def saddle_beneath(space: Space, kink: Kink) -> StationaryPoint | None:
    """Return None if the lowest point of the dividing plane leads to no such saddle."""
    surface = space.surface
    for start in (_lowest_on_plane(space, kink), kink.positions[np.argmax(kink.energies)]):
        try:
            saddle = find_saddle(surface, start)
            push = saddle.modes.vectors[0] / np.sqrt(surface.molecule.masses)[:, None]
            push *= _PUSH / np.linalg.norm(push)
            ends = [find_minimum(surface, saddle.positions + s * push).positions for s in (1, -1)]
        except PesError:
            continue  # The splitting does not depend on it.
        if all(same_geometry(surface, np.array(ends), well.positions).any() for well in space.wells):
            return saddle
    return None


def _lowest_on_plane(space: Space, kink: Kink) -> FloatArray:
    """The path cuts corners, so a search from its top may climb towards another saddle."""
    surface = space.surface
    top = kink.positions[kink.pin.bead]
    internal = internal_basis(top, np.ones(len(top)), surface.is_free)
    normal = internal.T @ (kink.pin.normal * space.scale)
    within = internal @ np.linalg.svd(normal[None])[2][1:].T

    def energy_and_gradient(amounts: FloatArray) -> tuple[float, FloatArray]:
        energy, forces = surface.energy_and_forces(top + (within @ amounts).reshape(-1, 3))
        return float(energy), -within.T @ forces.ravel()

    # In steps of 0.1 Å, since the first has unit length.
    within = within / 10
    options = {"gtol": _NEAR_ENOUGH / 10, "ftol": 0, "maxfun": 200}
    try:
        start = np.zeros(within.shape[1])
        best = minimize(energy_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    except PesError:
        return top
    return top + (within @ best.x).reshape(-1, 3)
