"""Variational transition state theory with multidimensional tunnelling."""

from pes_core.reaction import Reaction, find_reaction
from pes_rates.arrhenius import Arrhenius, fit_arrhenius
from pes_rates.profile import ImaginaryStretch, Profile
from pes_rates.rates import Rates, rate_constants
from pes_rates.sensitivity import rate_sensitivities

__all__ = [
    "Arrhenius",
    "ImaginaryStretch",
    "Profile",
    "Rates",
    "Reaction",
    "find_reaction",
    "fit_arrhenius",
    "rate_constants",
    "rate_sensitivities",
]
