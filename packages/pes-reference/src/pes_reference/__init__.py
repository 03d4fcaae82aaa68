"""Surfaces that need no fit."""

from pes_reference.pair_models import Harmonic, Morse
from pes_reference.pyscf_methods import Pyscf
from pes_reference.reactive import Leps, Pes2002, Pes2008
from pes_reference.wells import DoubleWell, TripleWell
from pes_reference.xtb import Xtb

__all__ = [
    "DoubleWell",
    "Harmonic",
    "Leps",
    "Morse",
    "Pes2002",
    "Pes2008",
    "Pyscf",
    "TripleWell",
    "Xtb",
]
