"""Neural potentials and their trainer."""

from pes_nn.architectures import ARCHITECTURES
from pes_nn.fine_tuning import FineTuning
from pes_nn.fitting import DivergedError, NetworkFit, fit_network
from pes_nn.model import NeuralModel
from pes_nn.perceptron_learner import PerceptronLearner
from pes_nn.recipe import Recipe
from pes_nn.starting import Invariants
from pes_nn.transfer import fine_tuned_copies, pretrained

__all__ = [
    "ARCHITECTURES",
    "DivergedError",
    "FineTuning",
    "Invariants",
    "NetworkFit",
    "NeuralModel",
    "PerceptronLearner",
    "Recipe",
    "fine_tuned_copies",
    "fit_network",
    "pretrained",
]
