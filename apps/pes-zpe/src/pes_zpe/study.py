"""Wires sampling, labelling, fitting and diffusion Monte Carlo into one refinement loop."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pes_cli.console import note
from pes_cli.study import LABELS, check_order, check_study, labeller, open_study
from pes_core import (
    ConvergenceError,
    GeometryError,
    Identity,
    Potential,
    Progress,
    StationaryPoint,
    Surface,
    find_minimum,
    load,
)
from pes_core.fitted import record_digest
from pes_core.identity import Probed
from pes_data import Dataset, FloatArray, Frame, InputError, read_geometry, write
from pes_data.units import HARTREE, WAVENUMBER
from pes_dmc import Correction, State, diffuse, explore, first_order_correction
from pes_dmc.settings import check_settings, choose_settings
from pes_pip import PipFit, fit_pip
from pes_sample import LabelStore, Refined, Wanted, refine, sample_normal_modes, workers_for
from pes_sample.sampling import atoms_apart, require_count

MAX_ATOMS = 10
# Light walkers find holes that physical ones rarely meet. The fit must end up clean at the last.
_MASS_SCALES, _CLEAN_AT = (1.0, 0.5, 0.25, 0.25), 0.5
_LAST_STRICT_ROUND, _MAX_ROUNDS = 7, 16
_WEIGHT_ENERGY = 0.02 * HARTREE
_MAX_TERMS = 2600
_STEERING = ("order",)
_STOPPED = "geometries that stopped the final run"


@dataclass(frozen=True)
class Plan:
    level: str
    start: Frame
    order: int | None
    samples: int
    diffusion: dict[str, Any]
    seed: int


@dataclass(frozen=True)
class Study:
    level: str
    minimum: StationaryPoint  # of the level itself
    refined: Refined[tuple[State, Correction]]
    fit: PipFit
    labels: int
    failed_labels: int


def run_study(plan: Plan, folder: Path, scheduler: str | None, progress: Progress) -> Study:
    molecule, level = plan.start.molecule, load(plan.level)
    if not 2 <= molecule.n_atoms <= MAX_ATOMS:
        raise InputError(f"pes-zpe covers 2 to {MAX_ATOMS} atoms, not {molecule.n_atoms}.")
    surface = level.surface(molecule, plan.start.positions)
    if not surface.is_free:
        raise InputError(f"{plan.level} is not a free molecule. Run `pes dmc` on it directly.")
    require_count(plan.samples, plan.start.positions)
    check_settings(molecule, **plan.diffusion)
    check_order(surface, surface.permutations, plan.order, plan.samples)
    facts = {
        "study": "zpe",
        "molecule": molecule.to_dict(),
        "geometry": np.round(plan.start.positions, 6).tolist(),
        "level": level.level,
        "seed": plan.seed,
    }
    identity = Identity(
        facts,
        {"number of samples": plan.samples, "order": plan.order},
        {"level": Probed.near(surface, plan.start.positions)},
    )
    check_study(folder, identity, _STEERING)

    with ExitStack() as stack:
        workers = stack.enter_context(workers_for(scheduler))
        note(f"{molecule} with {level.level}")
        known = folder / "minimum.h5"
        start = read_geometry(known) if known.exists() else plan.start
        minimum = find_minimum(surface, start.positions, progress=progress)
        choose_settings(minimum.modes, **plan.diffusion, seed=plan.seed)  # refuses too long a step
        stack.enter_context(open_study(folder, identity, _STEERING))
        write(known, Frame(molecule, minimum.positions, minimum.energy))
        store = LabelStore(folder / LABELS)
        label = labeller(level, store, workers, progress, plan.start.positions)
        steps = _Steps(plan, folder, surface, minimum, minimum, label, progress)
        samples = sample_normal_modes(minimum.modes, plan.samples - 1, seed=plan.seed)
        first = steps.wanted("normal modes", minimum.positions[None], samples.positions)
        refined = refine(
            first,
            label=label,
            fit=steps.fit,
            observe=steps.observe,
            recall=steps.recall,
            max_rounds=_MAX_ROUNDS,
            folder=folder / "rounds",
        )
    # The walkers may have found a deeper well than the one that the study began in.
    other = find_minimum(surface, refined.result[0].minimum.positions, progress=progress)
    minimum = other if other.energy < minimum.energy - 0.01 * WAVENUMBER else minimum
    if (depth := (minimum.energy - steps.deepest.energy) / WAVENUMBER) > 1:
        write(folder / "deeper-minimum.extxyz", Frame(molecule, steps.deepest.positions))
        note(
            f"The result is for the well that the walkers stayed in. A minimum {depth:,.0f} cm⁻¹ "
            f"lower is in {folder / 'deeper-minimum.extxyz'}."
        )
    failures = ["failure" in entry for entry in store]
    return Study(
        level.level, minimum, refined, steps.last_fit, failures.count(False), sum(failures)
    )


@dataclass
class _Steps:
    plan: Plan
    folder: Path
    level: Surface
    minimum: StationaryPoint  # where walkers start
    deepest: StationaryPoint  # of the level's known minima
    label: Callable[[Dataset], Dataset]
    progress: Progress

    def wanted(self, reason: str, *positions: FloatArray) -> Wanted:
        batch = np.concatenate(positions)
        return Wanted(Dataset.from_arrays(self.level.molecule, batch[atoms_apart(batch)]), reason)

    def recall(self, data: Dataset, number: int, following: str) -> bool:
        """Find again the well from which an earlier round left the walkers to start."""
        self._note_deepest(data)
        if following == _STOPPED:
            self.minimum = self.deepest
        return False

    def _note_deepest(self, data: Dataset) -> None:
        lowest = data[int(np.argmin(data.energies))]
        if data.energies.min() < self.deepest.energy - WAVENUMBER:
            self.deepest = find_minimum(self.level, lowest.positions, progress=self.progress)

    def fit(self, data: Dataset) -> Potential:
        write(self.folder / "data.h5", data)
        self._note_deepest(data)
        self.last_fit = fit_pip(
            data,
            order=self.plan.order,
            symmetry=self.level.permutations,
            weights=_WEIGHT_ENERGY,
            holdout=0,
            max_terms=_MAX_TERMS,
            seed=self.plan.seed,
            progress=self.progress,
        )
        self.last_fit.model.save(self.folder / "model.h5")
        return self.last_fit.model

    def observe(self, potential: Potential, number: int) -> tuple[State, Correction] | Wanted:
        plan, start = self.plan, self.minimum.positions
        surface = potential.surface(self.level.molecule, start)
        is_early = number < len(_MASS_SCALES)
        scale = (
            _MASS_SCALES[number] if is_early else _CLEAN_AT if number <= _LAST_STRICT_ROUND else 1
        )
        self.progress("Looking for holes", 0, 1)
        holes, walkers = explore(
            surface, self.minimum, mass_scale=scale, deepest=self.deepest, seed=(plan.seed, number)
        )
        model = self.last_fit.model
        note(
            f"Round {number}: {len(self.last_fit.train.energies):,} labels, order {model.order} "
            f"({model.basis.n_terms:,} terms), {len(holes)} walkers in holes at {scale:g} × mass"
        )

        def more(reason: str, culprits: FloatArray) -> Wanted:
            culprits = culprits[: plan.samples // 5]
            return self.wanted(reason, culprits, walkers[: plan.samples // 2 - len(culprits)])

        if is_early or len(holes):
            return more(f"{'holes and ' * bool(len(holes))}walkers at {scale:g} × mass", holes)
        # A checkpoint serves one model and one choice of settings.
        record = model.to_record()
        name = record_digest(replace(record, meta={**record.meta, **plan.diffusion}))
        try:
            state = diffuse(
                surface,
                start,
                **plan.diffusion,
                seed=plan.seed,
                checkpoint=self.folder / f"dmc-{name}.h5",
                progress=self.progress,
            )
        except GeometryError as error:
            if self.minimum is not self.deepest:
                note("The walkers leave the starting well; going on from the deepest one.")
                self.minimum = self.deepest
            return more(_STOPPED, error.positions)
        correction = first_order_correction(surface, state, self.label, 2 * plan.samples, plan.seed)
        if correction.second_order > max(2 * state.error, 1 * WAVENUMBER):
            if number < _LAST_STRICT_ROUND:
                return self.wanted(
                    "ground state, to improve the fit", correction.labelled.positions
                )
            if correction.second_order > 0.01 * state.zero_point_energy:
                raise ConvergenceError(
                    f"The fit is still {correction.rms / WAVENUMBER:.0f} cm⁻¹ (rms) from the "
                    "method over the ground state. Try a higher --order with more --samples, in "
                    "another folder."
                )
        return state, correction
