"""Diffusion Monte Carlo."""

from pes_core.walkers.exploration import explore
from pes_dmc.correction import Correction, first_order_correction
from pes_dmc.cuts import telling_coordinates
from pes_dmc.few_points import QUICK_DIFFUSION, CorrectedZeroPoint
from pes_dmc.node import Node
from pes_dmc.observable import ZeroPoint, ZeroPointObservable
from pes_dmc.rotation import AveragedRotor, averaged_rotor
from pes_dmc.run import State, diffuse, excitation
from pes_dmc.settings import Settings
from pes_dmc.wavefunction import Histogram, Wavefunction

__all__ = [
    "QUICK_DIFFUSION",
    "AveragedRotor",
    "CorrectedZeroPoint",
    "Correction",
    "Histogram",
    "Node",
    "Settings",
    "State",
    "Wavefunction",
    "ZeroPoint",
    "ZeroPointObservable",
    "averaged_rotor",
    "diffuse",
    "excitation",
    "explore",
    "first_order_correction",
    "telling_coordinates",
]
