"""Wires the low-level path, the rounds of labelling and the converged instanton together."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pes_cli.console import note
from pes_cli.high_level import HighOptions, open_high_level
from pes_cli.study import check_study, labeller, open_study
from pes_core import Identity, Progress, load
from pes_core.identity import Probed
from pes_core.uncertainty import Functional
from pes_data import Dataset, FloatArray, Frame, InputError
from pes_data.errors import require_positive
from pes_data.units import WAVENUMBER
from pes_instanton import Splitting, tunnelling_splitting
from pes_sample import LabelStore, Wanted, in_parallel, refine, workers_for
from pes_sample.pools import points_along
from pes_tunnel.correction import KernelCorrection, LowLevel
from pes_tunnel.rounds import Estimate, Goal, Rounds
from pes_tunnel.transfer import Copies, Transfer, fine_tuned, pretrained

MAX_ATOMS = 30
_MAX_ROUNDS = 100


@dataclass(frozen=True)
class Plan:
    start: Frame
    wells: Sequence[FloatArray]
    low: str
    high: HighOptions
    goal: Goal
    temperature: float | None
    beads: int | None
    scheduler: str | None
    transfer: Transfer | None = None

    def __post_init__(self) -> None:
        require_positive(temperature=self.temperature, beads=self.beads)


@dataclass(frozen=True)
class Study:
    levels: tuple[str, str]  # low and high
    low: Splitting  # rough
    last: Estimate
    found: Splitting
    barrier_error: float | None
    data: Dataset
    spent: int
    history: list[dict[str, Any]]
    copies: Copies | None


def run_study(plan: Plan, folder: Path, workers: Executor, progress: Progress) -> Study:
    molecule, start = plan.start.molecule, plan.start.positions
    potential, high = load(plan.low), open_high_level(plan.high, plan.start)
    surface = in_parallel(potential, molecule, start, workers)
    if not (surface.is_free and 3 <= molecule.n_atoms <= MAX_ATOMS):
        raise InputError(f"pes-tunnel covers free molecules of 3 to {MAX_ATOMS} atoms.")
    facts = {
        "study": "tunnel",
        "molecule": molecule.to_dict(),
        "geometry": np.round([start, *plan.wells], 6).tolist(),
        "low level": potential.level,
        "high level": high.level,
        "seed": plan.goal.seed,
    }
    surfaces = {"low level": Probed.near(surface, start)}
    if high.permutations is not None:  # a surface, not a pool or the user
        surfaces["high level"] = Probed.near(load(plan.high.name).surface(molecule, start), start)
    identity = Identity(facts, {"choice of --select": plan.goal.select.value}, surfaces)
    check_study(folder, identity)
    # A rough search does not use the beads, but refuses a wrong number of them.
    low = tunnelling_splitting(
        surface, start, plan.wells, beads=plan.beads, rough=True, progress=progress
    )
    note(f"{molecule} with {potential.level}: about {low.splitting / WAVENUMBER:.3g} cm⁻¹")
    if high.permutations is not None and any(
        p not in high.permutations for p in low.symmetry.generators
    ):
        raise InputError("Unequal wells: the high level tells apart atoms that they exchange.")
    with workers_for(plan.scheduler) as cluster, open_study(folder, identity):
        high.connect(folder, workers if plan.scheduler is None else cluster, progress)
        path = low.rearrangements[0].kink.positions
        correction = KernelCorrection(
            LowLevel(potential, surface, labeller(potential, LabelStore(), None, progress, start)),
            low.symmetry,
            points_along(path, molecule.masses, np.array([0.5]))[0],
            progress,
        )
        rounds = Rounds(
            plan.goal, folder, high, correction, Estimate(surface, low, math.inf), progress
        )

        def first() -> Wanted:
            wanted = rounds.choose(correction.prior(), 0)
            if wanted is None:
                raise InputError("The high level has no geometries near the tunnelling path.")
            return wanted

        refined = refine(
            first,
            label=rounds.label,
            fit=rounds.fit,
            observe=rounds.observe,
            recall=rounds.recall,
            max_rounds=_MAX_ROUNDS,
            folder=folder / "rounds",
        )
        correction.model(rounds.around_path(0).positions).save(folder / "model.h5")
        copies = None
        if transfer := plan.transfer:
            label, seed = (
                labeller(potential, LabelStore(), workers, progress, start),
                plan.goal.seed,
            )
            network = pretrained(transfer, folder, low, rounds.around_path, label, seed, progress)
            copies = fine_tuned(
                network,
                refined.data,
                refined.result.rough,
                transfer.copies,
                seed,
                progress,
                folder / "checkpoints",
            )
            copies.committee.save(folder / "transferred.h5")
    last = refined.result
    found = tunnelling_splitting(
        last.surface,
        last.rough.minimum.positions,
        like=last.rough,
        temperature=plan.temperature,
        beads=plan.beads,
        progress=progress,
    )
    barrier_error = None
    if saddle := found.rearrangements[0].saddle:
        ends = np.array([found.minimum.positions, saddle.positions])
        height = Functional(ends, np.array([-1.0, 1.0]), np.zeros_like(ends))
        barrier_error = correction.covariance().variance(height) ** 0.5
    return Study(
        (potential.level, high.level),
        low,
        last,
        found,
        barrier_error,
        refined.data,
        rounds.spent,
        list(rounds.history.values()),
        copies,
    )
