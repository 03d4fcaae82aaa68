"""Frames of steered dynamics, and how far a committee disagrees on each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pes_core import GeometryError, Potential, Progress
from pes_core.progress import silent
from pes_data import Dataset, FloatArray
from pes_sample.hat.systems import Transfer
from pes_sample.replicas import Dynamics, Steering, force_disagreement, run_dynamics

_STRETCHES = 5  # of a trajectory; the frames of one are never split between training and validation


@dataclass(frozen=True)
class Visited:
    frames: Dataset
    spreads: FloatArray  # eV/Å, of the force on each frame's worst atom; infinite if its run failed

    def doubtful(self, threshold: float, count: int) -> Dataset:
        """Return up to `count` frames above `threshold`: the worst of every stretch of trajectory,
        then the second worst, so that one bad run does not take all the labels."""
        order = np.argsort(-self.spreads, kind="stable")[: np.sum(self.spreads > threshold)]
        stretches, ranks = self.frames.columns["system"][order], np.empty(len(order), int)
        for stretch in set(stretches):
            own = stretches == stretch
            ranks[own] = np.arange(own.sum())
        return self.frames[order[np.argsort(ranks, kind="stable")][:count]]


def explore(
    members: Sequence[Potential],
    systems: Mapping[str, Transfer],
    settings: Dynamics,
    stiffness: float,
    progress: Progress = silent,
) -> Visited:
    """Steer each system on the first member. If that is the only one, the spreads are random."""
    parts, spreads, rng = [], [], np.random.default_rng(settings.seed)
    for name, one in systems.items():
        surfaces = [member.in_float32().surface(one.molecule) for member in members]
        try:
            frames = run_dynamics(
                surfaces[0],
                one.start,
                settings,
                Steering(one.atoms, stiffness),
                progress,
            ).frames()[1:]
        except GeometryError as error:
            frames, spread = error.geometries[:1], np.array([np.inf])
        else:
            spread = (
                force_disagreement(surfaces, frames.positions)
                if len(surfaces) > 1
                else 1 + rng.random(len(frames))
            )
        stretches = _STRETCHES * np.arange(len(frames)) // len(frames)
        parts.append(frames.with_columns(system=[f"{name}-{k}" for k in stretches]))
        spreads.append(spread)
    return Visited(Dataset.concatenate(parts), np.concatenate(spreads))
