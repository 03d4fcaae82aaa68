"""The batch and the learning rate, where a recipe leaves them open."""

from dataclasses import replace

from pes_data import Dataset
from pes_nn.recipe import Recipe

_RATES = {"mace": 0.08, "allegro": 0.08, "schnet": 0.01, "physnet": 0.02, "pipnn": 0.005}
_FOR_TUNING = 0.2  # times the rate
_FOR_AMSGRAD = 0.3  # times the rate
_FRAMES_FOR_PIPNN = 64
_ATOMS_IN_A_BATCH = 75  # for a small set and a short run
_SMALL_SET = 10_000  # atoms in all frames
_MOST_GROWTH = 8.0  # of the batch, for a large set
_SHORT_RUN = 2.5  # minutes
_LONG_RUN = 100.0  # minutes, beyond which the batch grows no more


def with_step_sizes(
    recipe: Recipe, kind: str, sample: Dataset, frames: int, is_tuning: bool
) -> Recipe:
    """`sample` shows what the `frames` training frames are like."""
    rate = _RATES[kind]
    batch = _FRAMES_FOR_PIPNN
    if kind != "pipnn":
        atoms = len(sample.atom_positions) / len(sample)
        # Many and varied frames give noisy gradients, and do better with larger, gentler steps.
        growth = min(max((atoms * frames / _SMALL_SET) ** 0.5, 1.0), _MOST_GROWTH)
        rate /= growth**0.5
        # A long run has steps to spare, and a frame costs less in a larger batch.
        minutes = _SHORT_RUN if recipe.epochs else min(max(recipe.minutes, _SHORT_RUN), _LONG_RUN)
        growth *= (minutes / _SHORT_RUN) ** 0.25
        batch = max(2, round(growth * _ATOMS_IN_A_BATCH / atoms))
    rate *= _FOR_TUNING if is_tuning else 1
    rate *= 1 if recipe.optimiser == "soap" else _FOR_AMSGRAD
    return replace(
        recipe,
        batch=recipe.batch or min(batch, max(2, len(sample) // 3)),
        learning_rate=recipe.learning_rate or rate,
    )
