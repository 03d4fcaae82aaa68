"""Tells isotopes that a job asked for from the program's default masses."""

from functools import lru_cache

import periodictable

from pes_data.elements import common_mass

_PRINTED = 1e-3  # u; some programs print three decimals
_REVISED = 1e-3  # the share by which standard atomic weights differ between tables


@lru_cache(maxsize=1024)
def meant_mass(number: int, printed: float) -> float:
    """Return the mass (u) that a printed one stands for.

    A standard atomic weight gives the default mass, and an isotope's mass gets all its digits.
    """
    element = periodictable.elements[number]
    if printed <= 0 or not any(isotope.abundance for isotope in element):
        return common_mass(number)
    nearest = min((isotope.mass for isotope in element), key=lambda mass: abs(mass - printed))
    if abs(nearest - printed) < _PRINTED:
        return float(nearest)
    if abs(printed / element.mass - 1) < _REVISED:
        return common_mass(number)
    return printed
