"""The Numba predictor for one-component kernels, with vector lanes across the centres."""

from typing import Any

import numpy as np
from numba import njit

from pes_data import FloatArray

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}
_exact: Any = njit(fastmath={"contract"}, **_OPTIONS)
_summing: Any = njit(fastmath={"contract", "reassoc", "nsz"}, **_OPTIONS)
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves the rounded, biased exponent in the low bits
_TAYLOR = tuple(np.cumprod([1.0, *(np.log(2) / k for k in range(1, 14))])[::-1].tolist())


@_exact
def _decay(x: float) -> float:
    """Return exp(−x) for x ≥ 0. A library call would not vectorise."""
    power = (700.0 if x > 700.0 else x) * -1.4426950408889634
    shifted = np.float64(power + _ROUNDER)
    fraction = power - (shifted - _ROUNDER)
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * fraction + coefficient
    return series * np.int64(shifted.view(np.int64) << 52).view(np.float64)


@_exact
def _profile(
    is_matern: bool, levels: FloatArray, s: FloatArray, along: FloatArray, value: FloatArray
) -> None:
    """Fill in each centre's `value`; overwrite `s` by −2 d(value)/ds, and `along` by φ₁."""
    if is_matern:
        for t in range(len(s)):
            nu = np.sqrt(5 * s[t])
            decay = _decay(nu)
            phi1 = 5 / 3 * (1 + nu) * decay
            value[t] = levels[t] * (1 + nu + 5 / 3 * s[t]) * decay + along[t] * phi1
            s[t] = levels[t] * phi1 + along[t] * (25 / 3) * decay
            along[t] = phi1
    else:
        for t in range(len(s)):
            decay = _decay(s[t] / 2)
            value[t] = s[t] = (levels[t] + along[t]) * decay
            along[t] = decay


@_summing
def add_sums(
    centres: FloatArray,
    levels: FloatArray,
    slopes: FloatArray,
    is_matern: bool,
    with_gradients: bool,
    y: FloatArray,
    energies: FloatArray,
    gradients: FloatArray,
) -> None:
    """`centres` is (tile, pair, centre) with an even number of pairs; so is `slopes`, which may
    have fewer tiles. Adds to `energies` (n,) and `gradients` (n, n_pairs)."""
    n_tiles, n_pairs, width = centres.shape
    s, along, value = np.empty(width), np.empty(width), np.empty(width)
    for tile in range(n_tiles):
        sloped = tile < len(slopes)
        c, a = centres[tile], slopes[tile] if sloped else centres[tile]
        for i in range(len(y)):
            for t in range(width):
                s[t] = along[t] = 0.0
            for p in range(0, n_pairs, 2):
                y0, y1 = y[i, p], y[i, p + 1]
                if sloped:
                    for t in range(width):
                        d0, d1 = y0 - c[p, t], y1 - c[p + 1, t]
                        s[t] += d0 * d0 + d1 * d1
                        along[t] += d0 * a[p, t] + d1 * a[p + 1, t]
                else:
                    for t in range(width):
                        d0, d1 = y0 - c[p, t], y1 - c[p + 1, t]
                        s[t] += d0 * d0 + d1 * d1
            _profile(is_matern, levels[tile], s, along, value)
            total = 0.0
            for t in range(width):
                total += value[t]
            energies[i] += total
            for p in range(0, n_pairs if with_gradients else 0, 2):
                y0, y1, g0, g1 = y[i, p], y[i, p + 1], 0.0, 0.0
                if sloped:
                    for t in range(width):
                        g0 += along[t] * a[p, t] - s[t] * (y0 - c[p, t])
                        g1 += along[t] * a[p + 1, t] - s[t] * (y1 - c[p + 1, t])
                else:
                    for t in range(width):
                        g0 -= s[t] * (y0 - c[p, t])
                        g1 -= s[t] * (y1 - c[p + 1, t])
                gradients[i, p] += g0
                gradients[i, p + 1] += g1
