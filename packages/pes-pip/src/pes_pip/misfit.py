"""Draws of what a fitted polynomial may be wrong by."""

import numpy as np

from pes_data import FloatArray
from pes_pip.least_squares import Factorisation

N_DRAWS = 32  # They give a standard deviation to an eighth of itself.


def draw_misfits(factor: Factorisation, order: int) -> FloatArray:
    """Return the coefficients (draws, terms) of random polynomials as large as the residuals."""
    size = int(np.count_nonzero(factor.degrees <= order))
    amplitudes = np.random.default_rng(0).normal(size=(size, N_DRAWS))
    return factor.from_orthonormal(amplitudes * factor.residual(order) / size**0.5, order).T
