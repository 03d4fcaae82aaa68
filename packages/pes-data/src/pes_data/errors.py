"""Errors whose message is written for the user."""

import math


class PesError(Exception):
    """A calculation cannot give a trustworthy answer; the message says why and what to do."""


class InputError(PesError, ValueError):
    """A file, molecule or option is wrong."""


class UnstatedError(InputError):
    """The charge or the spin is needed, and nobody has stated it."""


def require_positive(**values: float | None) -> None:
    """Refuse any value, other than None, that is not a finite number above zero."""
    for name, value in values.items():
        if value is not None and not (math.isfinite(value) and value > 0):
            raise InputError(f"{name.replace('_', ' ')} must be above zero, not {value}.")
