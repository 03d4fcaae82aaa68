"""The perceptron of the H + CH4 study, on invariant inputs, fitted to the points of a study."""

from dataclasses import replace
from pathlib import Path

from pes_cli.networks import invariants_of
from pes_core import Potential, Progress
from pes_delta import DeltaModel
from pes_react.correction import PolynomialCorrection


def perceptron_like(
    polynomial: PolynomialCorrection, minutes: float, seed: int, folder: Path, progress: Progress
) -> Potential:
    from pes_nn import Recipe, fit_network

    data = polynomial.fitted
    # Frames of one trajectory count singly here: they only pick the best epoch.
    frames = replace(data, columns={k: v for k, v in data.columns.items() if k != "trajectory"})
    network = fit_network(
        frames,
        "pipnn",
        preset="perceptron",
        recipe=Recipe(max_minutes=minutes, energy_weight=10.0),
        invariants=invariants_of(
            data, polynomial.group, 4 if polynomial.group.n_atoms <= 6 else None
        ),
        holdout=0,
        seed=seed,
        checkpoints=folder / "checkpoints",
        progress=progress,
    ).model
    return network if polynomial.low is None else DeltaModel.of(polynomial.low, network, data)
