"""Molecules, data sets, units and files. Lengths are in Å, energies in eV, masses in u."""

from pes_data import units
from pes_data.arrays import BoolArray, FloatArray, IntArray
from pes_data.dataset import Dataset, Frame
from pes_data.errors import InputError, PesError, UnstatedError
from pes_data.io import read, read_all, read_geometry, write
from pes_data.molecule import Molecule

__all__ = [
    "BoolArray",
    "Dataset",
    "FloatArray",
    "Frame",
    "InputError",
    "IntArray",
    "Molecule",
    "PesError",
    "UnstatedError",
    "read",
    "read_all",
    "read_geometry",
    "units",
    "write",
]
