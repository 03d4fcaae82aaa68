"""From labelled frames to a trained network, afresh or from an earlier one."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pes_core import (
    ConvergenceError,
    DoubtWarning,
    Errors,
    PermutationGroup,
    Progress,
    prediction_errors,
)
from pes_core.binding import in_one_order
from pes_core.fitted import Training, frame_weights
from pes_core.identity import digest, record_digest
from pes_core.progress import silent
from pes_data import Dataset, FloatArray, InputError, IntArray
from pes_data.container import Record, package_versions
from pes_nn.architectures import build, preset_of
from pes_nn.composition import Composition
from pes_nn.defaults import completed, completed_as_stored
from pes_nn.describing import estimate_errors
from pes_nn.devices import repeatable
from pes_nn.environments import Environments
from pes_nn.graph import pairs_within
from pes_nn.model import NeuralModel
from pes_nn.offsets import lone_energies, near_lone_atoms, with_offsets_refitted
from pes_nn.pairing import has_pairs
from pes_nn.pipnn import PipNet
from pes_nn.recipe import Recipe
from pes_nn.stream import Part, Stream
from pes_nn.trainer import Trainer
from pes_nn.wall import ONSET, onsets_for

_JUDGED = 1000  # training frames
_DESCRIBED = 5000  # frames that give the mean number of neighbours
_WALLS_REACH = 6.0  # Å, for a network without a cutoff


class DivergedError(ConvergenceError):
    """`model` is the best before the loss ran away."""

    def __init__(self, message: str, model: NeuralModel) -> None:
        super().__init__(message)
        self.model = model


@dataclass(frozen=True)
class Invariants:
    """PIP-NN's inputs. Each is a sum of monomials, given as exponents (n_monomials, n_pairs)."""

    group: PermutationGroup
    exponents: Sequence[IntArray]
    separates: bool = False  # the data hold fragments beyond interaction range


@dataclass(frozen=True)
class NetworkFit:
    model: NeuralModel
    train: Errors  # of at most about 1000 frames
    holdout: Errors | None
    curve: Sequence[Mapping[str, float | None]]  # validation errors by epoch and time
    ending: str


def fit_network(
    data: Dataset | Sequence[Part],
    kind: str,
    *,
    preset: str = "small",
    sizes: Mapping[str, float] | None = None,
    recipe: Recipe | None = None,
    start: NeuralModel | None = None,
    invariants: Invariants | None = None,
    holdout: float = 0.1,
    validation: Dataset | None = None,
    seed: int = 0,
    checkpoints: Path | None = None,
    progress: Progress = silent,
) -> NetworkFit:
    """Train on energies, and on forces and dipoles where frames have them.

    `data` may be functions that each read one part, for more frames than memory holds. `start`
    is a model to fine-tune, after its offsets are refitted. The same call resumes from the folder
    `checkpoints`. Held-out frames decide nothing; a twentieth of the rest picks the best epoch,
    unless `validation` frames are given, as they should be if `start` was trained on `data`.
    """
    recipe, settings = recipe or Recipe(), preset_of(kind, preset, dict(sizes or {}))
    if start and (start.architecture != kind or sizes or preset != "small"):
        raise InputError(
            f"The starting model is a {start.architecture}, and keeps its kind and sizes."
        )
    if kind == "pipnn":
        if validation:
            raise InputError("PIP-NN draws its own validation frames.")
        data = _of_one_molecule(data, start, invariants)
    stream = Stream.of(data, holdout, seed, validation)
    sample, lone = stream.sample, stream.lone
    if not recipe.energy_weight and not sample.has_forces.any():
        raise InputError(
            "Only forces are to be fitted, and no frame has any. Name them with --forces-key."
        )
    judged = sample[:: 1 + len(sample) // _JUDGED]
    if start:
        model = replace(
            start,
            composition=replace(
                start.composition, lone=lone_energies(start.composition.elements, lone)
            ),
        )
        model = with_offsets_refitted(_with_wall(model, stream), judged)
        if not isinstance(start.scope, Training):
            model = replace(model, scope=None, start=start)
    else:
        model = _with_wall(_untrained(kind, settings, stream, invariants, seed), stream)
    paired = has_pairs(sample)

    def provenance_of(recipe: Recipe) -> dict[str, Any]:
        options = {**asdict(recipe), "holdout": holdout, "seed": seed}
        if not (paired and recipe.pair_weight):
            del options["pair_weight"]
        parts = [*stream.digests, lone.digest()]
        return {
            "level": sample.level,
            "frames": sum(stream.sizes),
            "data_digest": record_digest(Record("", 0, {"parts": parts})),
            "has_dipoles": bool(recipe.dipole_weight and sample.has_dipole.any()),
            "recipe": options,
            "started_from": start and start.level,
            "versions": package_versions("pes-core", "pes-nn", "torch"),
        }

    asked = recipe
    for complete in (completed_as_stored, completed):
        recipe = complete(asked, kind, sample, sum(stream.sizes), start is not None)
        provenance = provenance_of(recipe)
        checkpoint = checkpoints and _checkpoint(checkpoints, model, provenance, stream, invariants)
        if checkpoint and checkpoint.exists():
            break
    trainer = Trainer(model.network, model.composition, stream, recipe, seed)
    is_exact = trainer.device.type == "cuda" and recipe.minutes == math.inf
    with repeatable(is_exact):
        trainer.run(checkpoint, progress)
    network, state = trainer.best(), trainer.state
    estimate = estimate_errors(
        network, model.composition, sample, judged, stream.validation, trainer.device
    )
    model = replace(model, network=network, provenance=provenance, estimate=estimate)
    if state.ending == "diverged":
        raise DivergedError(
            f"The loss diverged at step {state.step:,}. Lower --learning-rate from "
            f"{recipe.learning_rate:g}, and look for frames with wild labels.",
            model,
        )
    with repeatable(is_exact):
        model = with_offsets_refitted(model, judged)
    held = prediction_errors(model, stream.held, progress) if len(stream.held) else None
    is_unchanged = state.best == state.curve[0]["loss"]
    if is_unchanged and start:
        warnings.warn(
            "Fine-tuning never bettered the starting model on the validation frames, so only its "
            "energy offsets have changed. Train for longer, or lower the learning rate.",
            DoubtWarning,
            stacklevel=2,
        )
    ending = "kept the starting weights" if is_unchanged else state.ending
    return NetworkFit(model, prediction_errors(model, judged, progress), held, state.curve, ending)


def _checkpoint(
    folder: Path,
    model: NeuralModel,
    provenance: Mapping[str, Any],
    stream: Stream,
    invariants: Invariants | None,
) -> Path:
    """Return the file that is named by everything on which the training depends."""
    kind = model.architecture
    meta = {"kind": kind, **model.network.settings, **provenance, "versions": None}
    name = record_digest(Record(kind, 0, meta, {"weights": frame_weights(stream.sample)}))
    exponents = invariants.exponents if invariants else ()
    path = folder / f"{name}-{digest(stream.other_digest, *exponents)[:8]}.h5"
    # Earlier releases named it without the second part; the first run to find it takes it over.
    with suppress(FileNotFoundError):
        (folder / f"{name}.h5").rename(path)
    return path


def _of_one_molecule(
    data: Dataset | Sequence[Part], start: NeuralModel | None, invariants: Invariants | None
) -> Dataset:
    if not isinstance(data, Dataset) or not (start or invariants):
        raise InputError(
            "PIP-NN needs its invariants, and data of one molecule that fit in memory."
        )
    if start and isinstance(start.scope, Training):
        from pes_core.binding import assign_atoms

        known, data = start.scope, in_one_order(data, False)
        order = assign_atoms(
            known.molecule,
            known.group,
            known.domain,
            known.lowest,
            data.molecule,
            data.positions[np.argmin(data.energies)],
        )
        return replace(
            data,
            molecules=(data.molecule.reordered(order),),
            atom_positions=data.positions[:, order].reshape(-1, 3),
            atom_forces=data.forces[:, order].reshape(-1, 3),
            atom_columns={},
        )
    return in_one_order(data, bool(invariants and invariants.group.is_full))


def _atoms(data: Dataset, composition: Composition) -> tuple[FloatArray, IntArray, IntArray]:
    firsts = np.unique(data.molecule_index, return_index=True)[1]
    data = data[np.union1d(firsts, np.arange(0, len(data), 1 + len(data) // _DESCRIBED))]
    kinds = [composition.kinds(molecule) for molecule in data.molecules]
    each = [kinds[i] for i in data.molecule_index]
    return data.atom_positions, np.concatenate(each), np.array(list(map(len, each)))


def _with_wall(model: NeuralModel, stream: Stream) -> NeuralModel:
    """Put the wall inside the closest pairs of these frames, and of any that it was trained on."""
    composition, cutoff = model.composition, model.network.cutoff
    found = [] if composition.onsets is None else [composition.onsets]
    if isinstance(model.scope, Environments):
        found.append(ONSET * model.scope.closest)
    for part in (*stream.parts, lambda: stream.validation):
        data = part()
        for start in range(0, len(data), _JUDGED):
            positions, kinds, sizes = _atoms(data[start : start + _JUDGED], composition)
            first, second = pairs = pairs_within(positions, sizes, cutoff or _WALLS_REACH)
            lengths = np.linalg.norm(positions[first] - positions[second], axis=1)
            found.append(onsets_for(composition.elements, kinds[pairs], lengths, cutoff))
    return replace(model, composition=replace(composition, onsets=np.min(found, axis=0)))


def _untrained(
    kind: str, settings: dict[str, Any], stream: Stream, invariants: Invariants | None, seed: int
) -> NeuralModel:
    data, molecules = (
        stream.sample,
        stream.sample.molecules + stream.validation.molecules + stream.held.molecules,
    )
    states = Counter(
        (m.charge, m.multiplicity) for m in (data.molecules[i] for i in data.molecule_index)
    )
    elements = np.unique(np.concatenate([m.numbers for m in data.molecules]))
    composition = Composition(
        elements,
        np.array([state for state, _ in states.most_common()]),
        np.empty(0),
        lone_energies(elements, stream.lone),
    )
    try:
        for molecule in molecules:
            composition.counts(molecule)
    except InputError as error:
        raise InputError(
            f"Every frame of one kind was held out; add frames or change --seed. {error}"
        ) from error
    composition = near_lone_atoms(composition, data, data.energies)
    rest = (
        data.energies
        - np.array([composition.counts(m) @ composition.offsets for m in data.molecules])[
            data.molecule_index
        ]
    )
    scale = np.sqrt(np.nanmean(data.atom_forces**2)) if data.has_forces.any() else rest.std()
    settings = settings | {
        "elements": len(elements),
        "states": len(states),
        "scale": max(float(scale), 1e-6),
    }
    if invariants is None or kind != "pipnn":
        positions, kinds, sizes = _atoms(data, composition)
        build(kind, settings | {"neighbours": 1.0})  # refuses a wild cutoff before it is used
        settings["neighbours"] = max(
            1.0, 2 * pairs_within(positions, sizes, settings["cutoff"]).shape[1] / len(kinds)
        )
        return NeuralModel(kind, build(kind, settings, seed), composition, None, {})
    counts = list(map(len, invariants.exponents))
    network = build(
        kind,
        settings
        | {"inputs": len(counts), "monomials": sum(counts), "atoms": data.molecule.n_atoms},
        seed,
    )
    assert isinstance(network, PipNet)
    network.get_buffer("exponents")[:] = torch.tensor(np.vstack(invariants.exponents).T)
    network.get_buffer("owners")[:] = torch.tensor(np.repeat(np.arange(len(counts)), counts))
    inputs = network.inputs(torch.tensor(data.positions[:: 1 + len(data) // _JUDGED]))
    network.get_buffer("means")[:] = inputs.mean(0)
    network.get_buffer("spreads")[:] = inputs.std(0).clamp(min=1e-4)
    return NeuralModel(
        kind,
        network,
        composition,
        Training.of(data, invariants.group, "pes-nn", {}, invariants.separates),
        {},
    )
