"""Fermi resonances: one quantum of a mode that is close to two of others, and coupled to them."""

import numpy as np

from pes_data import BoolArray, FloatArray
from pes_data.units import WAVENUMBER
from pes_vpt.force_field import ForceField

# Martin's test estimates what perturbation theory misses of two coupled levels. The first two
# limits are those of other programs. The others catch strong couplings just beyond that gap.
# Farther off, a large constant means that a straight mode stretches a bond as it turns it, which
# the quartic constants cancel.
_NEAR = 200 * WAVENUMBER
_MISS_IF_NEAR = 1 * WAVENUMBER
_FAR = 400 * WAVENUMBER
_MISS_IF_FAR = 10 * WAVENUMBER


def fermi_gaps(quanta: FloatArray) -> FloatArray:
    """Return ω_i + ω_j − ω_k, (n, n, n)."""
    return quanta[:, None, None] + quanta[:, None] - quanta


def find_resonances(field: ForceField) -> BoolArray:
    """Mark, as [i, j, k], where a quantum of k resonates with one of i and one of j.

    Degenerate modes are judged together, so their arbitrary orientation does not matter.
    """
    leaders = field.oscillators.leaders
    together = np.equal.outer(leaders, leaders).astype(float)
    squares = field.cubic**2 / 8
    summed = np.einsum("abc,ai,bj,ck->ijk", squares, together, together, together, optimize=True)
    # Two quanta of one set have each been counted in both orders.
    couplings = summed / (1 + together)[:, :, None] / together.sum(axis=0)
    gaps = np.abs(fermi_gaps(field.oscillators.quanta[leaders]))
    allowed = np.where(gaps <= _NEAR, _MISS_IF_NEAR, _MISS_IF_FAR)
    is_highest = leaders > np.maximum.outer(leaders, leaders)[:, :, None]
    return is_highest & (gaps <= _FAR) & (couplings**2 > allowed * gaps**3)
