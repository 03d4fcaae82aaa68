"""Draws of what a fitted polynomial may be wrong by.

Its error is mostly the terms that it lacks, which more data do not average away. Those resemble the
terms of its last order, once these are made orthogonal to the lower ones over the data. So a draw
is a random sum of the last order's orthonormal polynomials, scaled to the size of the residuals.
"""

import numpy as np

from pes_data import FloatArray
from pes_pip.least_squares import Factorisation

N_DRAWS = 64  # They give a standard deviation to 9 % of itself.
# A splitting meets the misfit more squarely than it meets a random sum. This factor makes two
# standard deviations cover fits to ammonia, HOOCl and methanol: see tests/benchmarks/fit_error.py.
_COHERENCE = 2.5
_LEAST_SHARE = 0.25  # of the terms stand for the last order; pruning may leave it only a few
_LEAST_SPARE_ROWS = 10  # With fewer, a fit all but interpolates and its residuals say nothing.


def draw_misfits(factor: Factorisation, order: int) -> FloatArray:
    """Return changes of the coefficients, (draws, terms). The same fit gives the same draws."""
    amplitudes = factor.amplitudes(order)
    size = len(amplitudes)
    n_lower = np.count_nonzero(factor.degrees < order)
    first = min(n_lower, int((1 - _LEAST_SHARE) * size))
    last = amplitudes[first:]

    spare_rows = factor.n_rows - size
    if spare_rows < _LEAST_SPARE_ROWS:
        misfit = float(np.linalg.norm(last))
    else:  # On frames that were not fitted, as generalised cross-validation has it.
        misfit = factor.residual(order) * factor.n_rows / spare_rows

    # The next order is large where the last one was, but also has directions of its own.
    shares = last**2 + np.mean(last**2) + np.finfo(float).tiny
    variances = np.full(size, factor.noise(order) ** 2)
    variances[first:] += (_COHERENCE * misfit) ** 2 * (shares / shares.sum())
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (size, N_DRAWS))
    return factor.from_orthonormal(np.sqrt(variances)[:, None] * signs, order).T
