"""Neural potentials and their trainer."""

from pes_nn.architectures import ARCHITECTURES
from pes_nn.fitting import DivergedError, Invariants, NetworkFit, fit_network
from pes_nn.model import NeuralModel
from pes_nn.recipe import Recipe

__all__ = [
    "ARCHITECTURES",
    "DivergedError",
    "Invariants",
    "NetworkFit",
    "NeuralModel",
    "Recipe",
    "fit_network",
]
