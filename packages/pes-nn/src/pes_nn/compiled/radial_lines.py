"""The lengths at which a radial network is evaluated, and each pair's shares of them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pes_data import IntArray

_INTERVALS = 250  # up to the cutoff; more would only add rounding to the slopes
# Lagrange's cubic through the knots −1, 0, 1 and 2: a row for each power of the place in [0, 1].
_CUBIC = np.array([[0, 6, 0, 0], [-2, -3, 6, -1], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


class RadialLines(NamedTuple):
    lengths: Tensor  # (lines,), Å
    rows: IntArray  # (pairs,), the first line of each
    shares: Tensor  # (pairs, 1 or 4), of that line and the next


def radial_lines(lengths: Tensor, cutoff: float, may_interpolate: bool = True) -> RadialLines:
    """Radial networks take most of the time, so many pairs are interpolated between a few knots."""
    if not may_interpolate or len(lengths) <= _INTERVALS:
        return RadialLines(lengths, np.arange(len(lengths)), lengths.new_ones(len(lengths), 1))
    spacing = cutoff / _INTERVALS
    knots = spacing * (torch.arange(_INTERVALS + 4, dtype=lengths.dtype) - 1.5)
    places = lengths / spacing + 0.5
    rows = places.detach().nan_to_num().floor().clamp(0, _INTERVALS)
    t = places - rows
    powers = torch.stack([torch.ones_like(t), t, t * t, t * t * t], dim=1)
    return RadialLines(knots, rows.long().numpy(), powers @ lengths.new_tensor(_CUBIC))
