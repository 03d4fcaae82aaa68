"""The published route: PhysNet pre-trained on the low level, and copies of it fine-tuned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pes_cli.console import note
from pes_cli.networks import load_network
from pes_core import ConvergenceError, Potential, Progress, StationaryPoint
from pes_data import Dataset, PesError
from pes_delta import Committee
from pes_instanton import Splitting, tunnelling_splitting
from pes_sample import sample_normal_modes

if TYPE_CHECKING:
    from pes_nn import NeuralModel

_POOLS, _ABOUT_THE_MINIMUM = 8, 1500
_LEFT_OUT, _FEWEST_STEPS, _FEWEST_EPOCHS = 0.1, 900, 12
_BATCH, _RATE = 8, 6e-3


@dataclass(frozen=True)
class Transfer:
    start: Path | None
    minutes: float
    copies: int


@dataclass(frozen=True)
class Copies:
    """Each copy's coarse instanton and barrier (eV). Their mean is the surface."""

    committee: Potential
    splittings: Sequence[Splitting]
    barriers: Sequence[float]
    failed: int


def pretrained(
    plan: Transfer,
    folder: Path,
    minimum: StationaryPoint,
    pool: Callable[[int], Dataset],
    label: Callable[[Dataset], Dataset],
    seed: int,
    progress: Progress,
) -> "NeuralModel":
    """`pool(number)` draws geometries around the path."""
    from pes_nn import Recipe, fit_network

    path = plan.start or folder / "pretrained.h5"
    if not plan.start and _minutes_spent_on(path) != plan.minutes:
        parts = [pool(1000 + number) for number in range(_POOLS)]
        parts.append(sample_normal_modes(minimum.modes, _ABOUT_THE_MINIMUM, seed=seed))
        recipe, data = Recipe(max_minutes=plan.minutes), label(Dataset.concatenate(parts))
        fit_network(
            data,
            "physnet",
            recipe=recipe,
            holdout=0,
            seed=seed,
            checkpoints=folder / "checkpoints",
            progress=progress,
        ).model.save(path)
    return load_network(path)


def _minutes_spent_on(path: Path) -> float | None:
    return load_network(path).provenance["recipe"]["max_minutes"] if path.exists() else None


def fine_tuned(
    start: "NeuralModel",
    data: Dataset,
    like: Splitting,
    copies: int,
    seed: int,
    progress: Progress,
    checkpoints: Path | None = None,
) -> Copies:
    """Fine-tune on different splits of `data`, and follow the instanton `like` onto each copy."""
    from pes_core import find_saddle
    from pes_nn import Recipe, fit_network

    epochs = max(_FEWEST_EPOCHS, _FEWEST_STEPS * _BATCH // len(data))
    recipe = Recipe(epochs=epochs, batch=_BATCH, learning_rate=_RATE, energy_weight=5.0)
    kink, members, splittings, barriers = like.rearrangements[like.main_paths[0]].kink, [], [], []
    for number in range(copies):
        fit = fit_network(
            data,
            start.architecture,
            start=start,
            recipe=recipe,
            holdout=_LEFT_OUT / 2,
            seed=seed + 2 * number,
            checkpoints=checkpoints,
            progress=progress,
        )
        surface = fit.model.surface(like.minimum.modes.molecule, like.minimum.positions)
        try:
            found = tunnelling_splitting(surface, like.minimum.positions, like=like, rough=True)
            top = find_saddle(surface, kink.positions[np.argmax(kink.energies)])
        except PesError as error:
            note(f"Copy {number + 1} has no instanton, and is left out. {error}")
            continue
        members.append(fit.model)
        splittings.append(found)
        barriers.append(top.energy - found.minimum.energy)
    if len(members) < max(2, 0.7 * copies):
        raise ConvergenceError(
            f"Only {len(members)} of {copies} copies have an instanton. Raise --budget or "
            "--max-minutes."
        )
    return Copies(Committee(members), splittings, barriers, copies - len(members))
