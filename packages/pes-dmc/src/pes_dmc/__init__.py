"""Diffusion Monte Carlo."""

from pes_dmc.correction import Correction, first_order_correction
from pes_dmc.exploration import explore
from pes_dmc.run import State, diffuse
from pes_dmc.settings import Settings
from pes_dmc.wavefunction import Histogram, Wavefunction

__all__ = [
    "Correction",
    "Histogram",
    "Settings",
    "State",
    "Wavefunction",
    "diffuse",
    "explore",
    "first_order_correction",
]
