"""Steered dynamics of radical systems, and how often they transfer their hydrogen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pes_core import Potential, Progress
from pes_core.progress import silent
from pes_core.replicas import Dynamics, Replicas, Steering, run_dynamics
from pes_core.spot_check import SpotCheck, check_run
from pes_peptide.systems import Transfer


@dataclass(frozen=True)
class Steered:
    run: Replicas
    check: SpotCheck | None  # against a level, if one was given


def steer_system(
    potential: Potential,
    system: Transfer,
    settings: Dynamics,
    stiffness: float,
    level: Potential | None = None,
    progress: Progress = silent,
) -> Steered:
    """Pull the hydrogen over with `stiffness` (eV/Å²), and compare some frames with `level`."""
    surface = potential.surface(system.molecule, system.start)
    steering = Steering(system.atoms, stiffness)
    run = run_dynamics(surface, system.start, settings, steering, progress)
    if level is None:
        return Steered(run, None)
    truth = level.surface(system.molecule, system.start)
    return Steered(run, check_run(surface, truth, run.positions, progress))


def success_rate(systems: Sequence[Steered | None]) -> tuple[float, float | None]:
    """Return the mean share of replicas that transfer, and its standard error if they differ.

    None stands for a system that failed. Replicas of one system are alike, so the systems are the
    independent trials.
    """
    shares = np.array(
        [one.run.transfers / one.run.settings.replicas if one else 0.0 for one in systems]
    )
    error = float(shares.std(ddof=1) / len(shares) ** 0.5) if np.ptp(shares) else None
    return float(shares.mean()), error
