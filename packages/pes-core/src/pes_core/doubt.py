"""What a fit knows of its own errors at some geometries."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pes_data import BoolArray, FloatArray

__all__ = ["Doubt", "DoubtWarning"]


_COMMON = 0.25  # a share of geometries; in a fit's own data it is about 0.05
_OFTEN_OUTSIDE = 0.02  # there it is under 0.01


class DoubtWarning(UserWarning):
    """A number comes from where a fit is less sure than on its data."""


@dataclass(frozen=True)
class Doubt:
    """A geometry that is outside the data is always doubtful."""

    is_outside: BoolArray  # (...): the fit means nothing here
    is_doubtful: BoolArray  # (...): it is less sure than on nearly all frames like its data
    force_errors: FloatArray | None = None  # (..., n_atoms), eV/Å: the median length to expect

    @classmethod
    def of_parts(cls, parts: Sequence["Doubt"], weight: float = 1.0) -> "Doubt":
        """For `weight` times a sum. Errors add in full, since fits to like data share them."""
        known = [part.force_errors for part in parts if part.force_errors is not None]
        return cls(
            np.any([part.is_outside for part in parts], axis=0),
            np.any([part.is_doubtful for part in parts], axis=0),
            weight * np.sum(known, axis=0) if known else None,
        )

    def reshaped(self, shape: tuple[int, ...]) -> "Doubt":
        errors = self.force_errors
        return Doubt(
            self.is_outside.reshape(shape)[()],
            self.is_doubtful.reshape(shape)[()],
            None if errors is None else errors.reshape(*shape, errors.shape[-1]),
        )

    @property
    def worst_force_errors(self) -> FloatArray | None:
        """Each geometry's largest, (...)."""
        return None if self.force_errors is None else self.force_errors.max(axis=-1)

    def warn(self, what: str) -> None:
        """Give a `DoubtWarning` that begins with `what`, if any geometry is doubtful."""
        if np.any(self.is_outside):
            _warn(f"{what} lies outside the data that the surface was fitted to.")
        elif np.any(self.is_doubtful):
            _warn(f"{what} lies where the fit is less sure than on its data.")

    def warn_if_often_outside(self, of_what: str) -> None:
        if (share := np.mean(self.is_outside)) > _OFTEN_OUTSIDE:
            _warn(f"The fit means nothing for {share:.0%} {of_what}, which is outside its data.")

    def warn_if_common(self, of_what: str) -> None:
        """Give a `DoubtWarning` if far more geometries are doubtful than in a fit's own data."""
        if (share := np.mean(self.is_doubtful)) > _COMMON:
            _warn(f"The fit is less sure than on its data for {share:.0%} {of_what}.")


def _warn(text: str) -> None:
    advice = "Check the result against the level of theory."
    warnings.warn(f"{text} {advice}", DoubtWarning, stacklevel=4)
