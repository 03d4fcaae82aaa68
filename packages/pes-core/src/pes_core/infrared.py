"""Infrared intensities in the double harmonic approximation."""

import numpy as np

from pes_core.differences import on_both_sides
from pes_core.modes import NormalModes
from pes_core.surface import Surface
from pes_data import FloatArray

__all__ = ["dipole_slopes", "intensities"]


_STEP = 2e-3  # Å
_KM_PER_MOL = 974.8801  # N_A e² / (12 ε₀ c² u)


def dipole_slopes(surface: Surface, modes: NormalModes) -> FloatArray | None:
    """Return the dipole's derivative by each normal coordinate, (n_modes, 3) in e/√u, or None if
    the surface gives no dipoles."""
    if not (surface.has_dipole and len(modes.quanta)):
        return None
    amplitudes = modes.amplitudes_for(_STEP)
    shifts = modes.displaced(np.diag(amplitudes)) - modes.positions
    ahead, behind = on_both_sides(surface.dipole, modes.positions[None], shifts)[:, 0]
    slopes = (ahead - behind) / (2 * amplitudes[:, None])
    return slopes if np.isfinite(slopes).all() else None


def intensities(slopes: FloatArray) -> FloatArray:
    """Return the intensities (...) in km/mol of dipole slopes (..., 3) in e/√u."""
    return _KM_PER_MOL * np.sum(slopes**2, axis=-1)
