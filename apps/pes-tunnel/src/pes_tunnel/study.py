"""Wires the low-level path, the rounds of labelling and the converged instanton together."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pes_cli.console import note
from pes_cli.high_level import HighOptions, open_high_level
from pes_cli.study import check_study, labeller, open_study
from pes_core import Identity, PermutationGroup, Progress, Surface, find_minimum, load
from pes_core.identity import Probed
from pes_core.uncertainty import Functional
from pes_data import Dataset, Frame, InputError
from pes_data.errors import require_positive
from pes_data.units import WAVENUMBER
from pes_instanton import (
    Gap,
    NoBarrierError,
    NoEquivalentWellError,
    Splitting,
    correction_scatter,
    fit_error,
    soft_motions,
    tunnelling_splitting,
)
from pes_sample import LabelStore, Wanted, in_parallel, refine, workers_for
from pes_sample.pools import points_along
from pes_tunnel.correction import KernelCorrection, LowLevel
from pes_tunnel.rounds import OPTIMISM, Estimate, Goal, Rounds
from pes_tunnel.transfer import Copies, Transfer, fine_tuned, pretrained

MAX_ATOMS = 30
_MAX_ROUNDS = 100
_OPTIMISM_ON_C = 4.0  # the posterior is too sure of fourth derivatives; set on malonaldehyde
_VARIANTS = 3  # of the fit, on each of which c is found again


@dataclass(frozen=True)
class Plan:
    start: Frame
    named: Mapping[str, Any]  # the wells and paths that the user gave
    low: str
    high: HighOptions
    goal: Goal
    temperature: float | None
    beads: int | None
    corrected: bool
    scheduler: str | None
    transfer: Transfer | None = None

    def __post_init__(self) -> None:
        require_positive(temperature=self.temperature, beads=self.beads)


@dataclass(frozen=True)
class Study:
    levels: tuple[str, str]  # low and high
    low: Splitting | None  # rough
    last: Estimate
    found: Splitting
    fit_error: Callable[[Gap], float]  # relative
    correction_error: float  # the part of that from c, for the main rearrangement
    barrier_error: float | None
    data: Dataset
    spent: int
    history: list[dict[str, Any]]
    copies: Copies | None


def _on_low_level(surface: Surface, plan: Plan, progress: Progress) -> Estimate:
    start = plan.start.positions
    try:
        # A rough search does not use the beads, but refuses a wrong number of them.
        rough = tunnelling_splitting(
            surface, start, **plan.named, beads=plan.beads, rough=True, progress=progress
        )
    except (NoEquivalentWellError, NoBarrierError):
        minimum = find_minimum(surface, start)
        if not soft_motions(minimum):
            raise
        return Estimate(surface, minimum, None)
    return Estimate(surface, rough.minimum, rough)


def run_study(plan: Plan, folder: Path, workers: Executor, progress: Progress) -> Study:
    molecule, start = plan.start.molecule, plan.start.positions
    potential, high = load(plan.low), open_high_level(plan.high, plan.start)
    surface = in_parallel(potential, molecule, start, workers)
    if not (surface.is_free and 3 <= molecule.n_atoms <= MAX_ATOMS):
        raise InputError(f"pes-tunnel covers free molecules of 3 to {MAX_ATOMS} atoms.")
    facts = {
        "study": "tunnel",
        "molecule": molecule.to_dict(),
        "geometry": np.round(
            [start, *plan.named["wells"], *(x for path in plan.named["paths"] for x in path)], 6
        ).tolist(),
        "low level": potential.level,
        "high level": high.level,
        "seed": plan.goal.seed,
    }
    surfaces = {"low level": Probed.near(surface, start)}
    if high.permutations is not None:  # a surface, not a pool or the user
        surfaces["high level"] = Probed.near(load(plan.high.name).surface(molecule, start), start)
    identity = Identity(facts, {"choice of --select": plan.goal.select.value}, surfaces)
    check_study(folder, identity)
    low = _on_low_level(surface, plan, progress)
    if low.rough is None:
        note(f"{molecule} has no instanton with {potential.level}, but may at the high level.")
        symmetry = PermutationGroup(molecule.n_atoms)
        middle = low.minimum.positions
    else:
        note(
            f"{molecule} with {potential.level}: about {low.rough.splitting / WAVENUMBER:.3g} cm⁻¹"
        )
        symmetry = low.rough.symmetry
        path = low.rough.rearrangements[0].kink.positions
        middle = points_along(path, molecule.masses, np.array([0.5]))[0]
    if high.permutations is not None and any(
        p not in high.permutations for p in symmetry.generators
    ):
        raise InputError("Unequal wells: the high level tells apart atoms that they exchange.")
    with workers_for(plan.scheduler) as cluster, open_study(folder, identity):
        high.connect(folder, workers if plan.scheduler is None else cluster, progress)
        correction = KernelCorrection(
            LowLevel(potential, surface, labeller(potential, LabelStore(), None, progress, start)),
            symmetry,
            middle,
            progress,
        )
        rounds = Rounds(plan.goal, folder, high, correction, low, plan.named, progress)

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
        last = refined.result
        assert last.rough is not None
        copies = None
        if transfer := plan.transfer:
            label, seed = (
                labeller(potential, LabelStore(), workers, progress, start),
                plan.goal.seed,
            )
            network = pretrained(
                transfer, folder, low.minimum, rounds.around_path, label, seed, progress
            )
            copies = fine_tuned(
                network,
                refined.data,
                last.rough,
                transfer.copies,
                seed,
                progress,
                folder / "checkpoints",
            )
            copies.committee.save(folder / "transferred.h5")
    found = tunnelling_splitting(
        last.surface,
        last.minimum.positions,
        like=last.rough,
        corrected=plan.corrected,
        temperature=plan.temperature,
        beads=plan.beads,
        progress=progress,
    )
    main = found.rearrangements[found.main_paths[0]]
    covariance = correction.covariance()
    variants = correction.variants(_VARIANTS, found.minimum.positions)
    correction_error = _OPTIMISM_ON_C * correction_scatter(variants, found, progress)

    def error_of_fit(gap: Gap) -> float:
        leading = OPTIMISM * fit_error(last.surface, found, covariance, gap)
        return math.hypot(leading, correction_error * gap.spread.by_element.sum() / gap.value)

    barrier_error = None
    if main.saddle:
        ends = np.array([found.wells[main.route.start].positions, main.saddle.positions])
        height = Functional(ends, np.array([-1.0, 1.0]), np.zeros_like(ends))
        barrier_error = covariance.variance(height) ** 0.5
    return Study(
        (potential.level, high.level),
        low.rough,
        last,
        found,
        error_of_fit,
        correction_error,
        barrier_error,
        refined.data,
        rounds.spent,
        list(rounds.history.values()),
        copies,
    )
