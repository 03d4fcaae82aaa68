"""The perceptron of the H + CH4 study, on invariant inputs, as a study's learner."""

from collections.abc import Callable
from dataclasses import replace

from pes_core import PermutationGroup
from pes_core.learning import Fit, Scope, StudyLearner, Workbench
from pes_data import Dataset
from pes_nn.fitting import fit_network
from pes_nn.recipe import Recipe
from pes_nn.starting import Invariants

_ENERGY_WEIGHT = 10.0
_SMALL = 6  # atoms
_ORDER_IF_SMALL = 4


class PerceptronLearner(StudyLearner):
    """`invariants(data, group, order)` gives its inputs; with None, as many as are cheap."""

    def __init__(
        self,
        minutes: float,
        invariants: Callable[[Dataset, PermutationGroup, int | None], Invariants],
    ) -> None:
        self._recipe = Recipe(max_minutes=minutes, energy_weight=_ENERGY_WEIGHT)
        self._invariants = invariants

    def fit(self, data: Dataset, scope: Scope, last: Fit | None, bench: Workbench) -> Fit:
        # Frames of one trajectory count singly here: they only pick the best epoch.
        columns = {name: column for name, column in data.columns.items() if name != "trajectory"}
        order = _ORDER_IF_SMALL if scope.symmetry.n_atoms <= _SMALL else None
        fitted = fit_network(
            replace(data, columns=columns),
            "pipnn",
            preset="perceptron",
            recipe=self._recipe,
            invariants=self._invariants(data, scope.symmetry, order),
            holdout=0,
            seed=bench.seed,
            checkpoints=bench.folder / "checkpoints",
            progress=bench.progress,
        )
        return Fit(fitted.model, bench)
