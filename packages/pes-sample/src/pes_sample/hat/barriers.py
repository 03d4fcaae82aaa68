"""Barriers of rigid scans, and true barriers from saddle points."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pes_core import ConvergenceError, Progress, StationaryPoint, Surface, find_minimum, find_saddle
from pes_core.progress import silent
from pes_data import Dataset, FloatArray, InputError, IntArray
from pes_sample.hat.systems import IMAGES, Transfer
from pes_sample.restraint import Restrained, transfer_coordinate

_STIFFNESS, _MAX_FORCE = 40.0, 2e-3  # eV/Å², eV/Å
_STRIDE, _FARTHEST, _FLAT, _SCAN_STEPS = 0.12, 1.5, 0.1, 20  # Å, Å, eV/Å


def whole_paths(data: Dataset) -> dict[str, IntArray]:
    """Return each system's frame numbers in order. A path that lacks an image is left out."""
    if not {"system", "image"} <= set(data.columns):
        raise InputError("The frames hold no paths: they need the keys system and image.")
    found: dict[str, dict[int, int]] = defaultdict(dict)
    for row, (system, image) in enumerate(zip(data.columns["system"], data.columns["image"])):
        if image is not None:
            found[str(system)][image] = row
    return {
        name: np.array([rows[i] for i in range(IMAGES)])
        for name, rows in found.items()
        if set(rows) == set(range(IMAGES))
    }


def scan_barriers(energies: FloatArray) -> FloatArray:
    """Return the left and right barriers (..., 2) of paths (..., images)."""
    return energies.max(axis=-1, keepdims=True) - energies[..., [0, -1]]


@dataclass(frozen=True)
class TrueBarrier:
    saddle: StationaryPoint
    reactant: StationaryPoint
    product: StationaryPoint

    @property
    def heights(self) -> tuple[float, float]:
        return self.saddle.energy - self.reactant.energy, self.saddle.energy - self.product.energy


def true_barrier(surface: Surface, system: Transfer, progress: Progress = silent) -> TrueBarrier:
    """Climb the relaxed scan of q to its top, find the saddle, and descend to both sides."""
    saddle = find_saddle(surface, _top_of_scan(surface, system, progress), _MAX_FORCE, progress)
    mode = saddle.modes.vectors[0] / np.sqrt(surface.molecule.masses)[:, None]
    sides = [
        _downhill(surface, saddle.positions + sign * 0.1 * mode, _MAX_FORCE / 5) for sign in (1, -1)
    ]
    sides.sort(key=lambda positions: float(transfer_coordinate(positions, system.atoms)))
    before, after = transfer_coordinate(np.array(sides), system.atoms)
    if not before < 0 < after:
        raise ConvergenceError("The saddle that was found does not transfer this hydrogen.")
    reactant, product = (find_minimum(surface, side, _MAX_FORCE, progress) for side in sides)
    return TrueBarrier(saddle, reactant, product)


def _top_of_scan(surface: Surface, system: Transfer, progress: Progress) -> FloatArray:
    """Move the restraint uphill until it no longer pulls. At q = 0, the softest mode of an uneven
    transfer is often a torsion, which would lead the search to another saddle."""
    restrained = Restrained(surface, system.atoms, _STIFFNESS)
    positions = system.with_hydrogen_at((system.start[system.hydrogen] + system.end) / 2)
    centre, stride, before = 0.0, _STRIDE, 0.0
    for done in range(_SCAN_STEPS):
        restrained.centres = centre
        positions = _downhill(restrained, positions, 5 * _MAX_FORCE)
        slope = _STIFFNESS * (centre - float(transfer_coordinate(positions, system.atoms)))
        progress("Scanning the transfer", done, _SCAN_STEPS)
        if abs(slope) < _FLAT:
            break
        stride /= 2 if slope * before < 0 or stride < _STRIDE else 1
        centre, before = centre + np.sign(slope) * stride, slope
        if abs(centre) > _FARTHEST:
            raise ConvergenceError("The relaxed transfer is uphill all the way, with no barrier.")
    return positions


def _downhill(surface: Surface, start: FloatArray, max_force: float) -> FloatArray:
    """Forces alone bring it near, which spares most Hessians."""
    from scipy.optimize import minimize

    def value(flat: FloatArray) -> tuple[float, FloatArray]:
        energy, forces = surface.energy_and_forces(0.1 * flat.reshape(-1, 3))
        return float(energy), -0.1 * forces.ravel()

    options = {"gtol": 0.1 * max_force, "ftol": 0, "maxiter": 1500, "maxcor": 60}
    return 0.1 * minimize(
        value, 10 * start.ravel(), jac=True, method="L-BFGS-B", options=options
    ).x.reshape(-1, 3)
