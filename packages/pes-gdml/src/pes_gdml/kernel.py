"""Kernels on the distances between atoms."""

from dataclasses import dataclass

import numpy as np

from pes_data import FloatArray, InputError, IntArray

DESCRIPTORS = ("inverse", "logarithm")
PROFILES = ("matern", "gaussian")


@dataclass(frozen=True, eq=False)
class Kernel:
    """k(x, x′) = Σ_permutations Σ_c weight_c φ(s_c), with s_c = Σ_pairs precision_c (y − y′)².

    y is 1/r or ln r (r in Å). φ is Matérn 5/2, (1 + ν + ν²/3) exp(−ν) with ν = √(5s), or
    exp(−s/2). sGDML is one Matérn component in 1/r with all precisions 1/σ². The permutations
    must map the set of components onto itself.
    """

    descriptor: str
    profile: str
    weights: FloatArray  # (n_components,), eV²
    precisions: FloatArray  # (n_components, n_pairs)
    moves: IntArray  # (n_permutations, n_pairs), how each permutation reorders the pairs

    def __post_init__(self) -> None:
        numbers = np.concatenate([self.weights.ravel(), self.precisions.ravel()])
        if (
            self.descriptor not in DESCRIPTORS
            or self.profile not in PROFILES
            or self.precisions.shape != (len(self.weights), self.moves.shape[1])
            or not np.all(np.isfinite(numbers) & (numbers > 0))
        ):
            raise InputError("The kernel's form or parameters are not valid.")

    def shape(self, s: FloatArray, count: int) -> list[FloatArray]:
        """Return the first `count` (up to 4) of (−2 d/ds)^k φ(s), for k = 0, 1, ..."""
        if self.profile == "gaussian":
            return [np.exp(-s / 2)] * count
        nu = np.sqrt(5 * s)
        decay = np.exp(-nu)
        values = [(1 + nu + 5 / 3 * s) * decay]
        if count > 1:
            values += [5 / 3 * (1 + nu) * decay, 25 / 3 * decay]
        if count > 3:
            # It diverges at s = 0, but only ever multiplies a cube of differences.
            values.append(125 / 3 * decay / np.maximum(nu, 1e-30))
        return values[:count]


def describe(descriptor: str, distances: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return y, dy/dr and d²y/dr²."""
    inverse = 1 / distances
    if descriptor == "inverse":
        return inverse, -(inverse**2), 2 * inverse**3
    return np.log(distances), inverse, -(inverse**2)
