"""The folder in which a study keeps everything, so that the same command resumes it."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import pes_sample
from pes_core import Identity, PermutationGroup, Potential, Progress, Surface
from pes_core.identity import DAMAGE
from pes_data import Dataset, FloatArray, InputError, Molecule
from pes_data.atomic import atomic_path, require_writable
from pes_sample.refinement import request_path

FORMAT_VERSION = 1
LABELS = "labels.jsonl"
_MANIFEST = "study.json"
_LOCK = ".lock"


def check_study(folder: Path, identity: Identity, steering: Collection[str] = ()) -> None:
    """Refuse a folder that holds anything but the study that `identity` describes.

    Settings bind once they have chosen points: those named in `steering` from the second round,
    and the others from the first.
    """
    manifest = folder / _MANIFEST
    if not manifest.exists():
        items = (item.name for item in folder.glob("*"))
        if folder.is_file() or any(not name.startswith(".") and name != LABELS for name in items):
            raise InputError(f"{folder} exists and is not a study. Choose another folder with -o.")
        require_writable(manifest)
        return
    if not request_path(folder / "rounds", 0).exists():
        identity = replace(identity, settings={}, wells=())
    elif not request_path(folder / "rounds", 1).exists():
        binding = {key: value for key, value in identity.settings.items() if key not in steering}
        identity = replace(identity, settings=binding)
    advice = f"Choose another folder with -o; a copy of {LABELS} there spares the labels in it."
    try:
        stored = dict(json.loads(manifest.read_text(encoding="utf-8")))
        if stored["format_version"] > FORMAT_VERSION:
            changed = ["format, of a newer release"]
        elif stored["study"] != identity.facts["study"]:
            changed = ["command"]
        else:
            changed = identity.differences(stored)
    except (*DAMAGE, RecursionError) as error:
        raise InputError(f"{manifest}: is damaged ({error!r:.200}). {advice}") from error
    if changed:
        raise InputError(f"{folder} holds a study with another {' and '.join(changed)}. {advice}")


@contextmanager
def open_study(folder: Path, identity: Identity, steering: Collection[str] = ()) -> Iterator[None]:
    """Create or resume the study, keeping other runs out of its folder."""
    check_study(folder, identity, steering)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another run is working in {folder}.") from error
    with lock:
        write_json(folder / _MANIFEST, {"format_version": FORMAT_VERSION, **identity.record})
        yield


def check_order(surface: Surface, group: PermutationGroup, order: int | None, frames: int) -> None:
    """Refuse a polynomial that so many labels of `surface` could not determine."""
    from pes_pip import count_terms
    from pes_pip.least_squares import internal_coordinates

    if order is None:
        return
    terms = count_terms(group, order)
    values = frames * (1 + surface.has_forces * internal_coordinates(group.n_atoms))
    if terms > values:
        raise InputError(
            f"Order {order} has {terms:,} terms, but the first round's {frames:,} labels give only "
            f"{values:,} numbers to fit. Lower --order, or label more."
        )


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(values, indent=1) + "\n", encoding="utf-8")


def labeller(
    level: Potential,
    store: pes_sample.LabelStore,
    workers: Executor | None,
    progress: Progress,
    reference: FloatArray | None = None,
) -> Callable[[Dataset], Dataset]:
    """Return a function that labels on one surface for each molecule, as a fit needs.

    Its roles are those of `reference`, or else of that molecule's first frame.
    """
    first_frames: dict[Molecule, FloatArray] = {}

    def label(wanted: Dataset) -> Dataset:
        for _, part in wanted.by_molecule():
            first_frames.setdefault(part.molecule, part.positions[0])
        roles = first_frames if reference is None else reference
        return pes_sample.label(
            level, wanted, store=store, executor=workers, reference=roles, progress=progress
        ).data

    return label
