"""MACE on a CPU in float32, through Numba loops with first derivatives only."""

LANES = 32  # the channels must be a multiple of this
