"""Energies, forces and dipoles for geometries, none computed twice."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass, replace

import numpy as np

from pes_core import EvaluationError, Potential, Progress, Surface
from pes_core.progress import silent
from pes_data import Dataset, FloatArray, Frame, Molecule
from pes_sample.store import Entry, LabelStore, label_key
from pes_sample.workers import Workers, capacity

_TASK_SECONDS = 0.05  # cheap labels travel in groups of about this much work
_MAX_GROUP, _POLL_SECONDS = 256, 5.0
_ONE_AT_A_TIME = threading.Lock()  # a Dask worker may have threads, and calculators keep state

Results = list[tuple[Frame, Entry]]
References = Mapping[Molecule, FloatArray]


@dataclass(frozen=True)
class Labelled:
    data: Dataset  # the frames that succeeded, in order, with their columns
    failures: Mapping[int, str]  # frame of the input -> reason
    computed: int  # the others came from the store


def label(
    potential: Potential,
    data: Dataset,
    *,
    store: LabelStore | None = None,
    executor: Executor | None = None,
    reference: FloatArray | None = None,
    progress: Progress = silent,
) -> Labelled:
    """Label every frame. One on which the method fails or a worker dies is recorded and left out.

    Like atoms take their roles from the geometry `reference`, or else from the first frame.
    """
    store, level = store or LabelStore(), potential.level
    references = {part.molecule: part.positions[0] for _, part in data.by_molecule()}
    references = references if reference is None else {data.molecule: reference}
    surfaces = {m: potential.surface(m, positions) for m, positions in references.items()}
    keys = [label_key(level, frame) for frame in data]
    missing = {key: i for i, key in enumerate(keys) if key not in store.entries}
    frames = deque(Frame(data[i].molecule, data[i].positions) for i in missing.values())
    done = 0

    def keep(results: Results) -> None:
        nonlocal done
        store.add(level, results)
        done += len(results)

    def report() -> None:
        progress("Labelling", done, len(missing))

    if executor is None or not frames:
        for frame in frames:
            keep([(frame, _entry(surfaces[frame.molecule], frame))])
            report()
    else:
        _farm_out(executor, potential, references, frames, keep, report)

    entries = [store.entries[key] for key in keys]
    failures = {i: entry["failure"] for i, entry in enumerate(entries) if "failure" in entry}
    if failures and len(failures) == len(data):
        raise EvaluationError(f"Every frame failed; the first with: {failures[0]}")
    labelled = (
        replace(frame, energy=entry["energy"], forces=entry["forces"], dipole=entry["dipole"])
        for frame, entry in zip(data, entries)
        if "failure" not in entry
    )
    return Labelled(Dataset.from_frames(labelled, level), failures, len(missing))


def _entry(surface: Surface, frame: Frame) -> Entry:
    try:
        values = surface.labels(frame.positions)
    except EvaluationError as error:
        return {"failure": str(error)}
    if not all(value is None or np.isfinite(value).all() for value in values):
        return {"failure": "The result is not finite."}
    plain = (None if value is None else np.asarray(value).tolist() for value in values)
    return dict(zip(("energy", "forces", "dipole"), plain))


def _task(
    potential: Potential, references: References, frames: list[Frame]
) -> tuple[list[Entry], float]:
    """Runs in a worker. Returns the entries and the seconds that each took."""
    with _ONE_AT_A_TIME:
        surfaces = {m: potential.surface(m, positions) for m, positions in references.items()}
        started = time.perf_counter()
        entries = [_entry(surfaces[frame.molecule], frame) for frame in frames]
    return entries, (time.perf_counter() - started) / len(frames)


def _farm_out(
    executor: Executor,
    potential: Potential,
    references: References,
    frames: deque[Frame],
    keep: Callable[[Results], None],
    report: Callable[[], None],
) -> None:
    running: dict[Future[tuple[list[Entry], float]], list[Frame]] = {}
    deaths = BrokenExecutor if isinstance(executor, Workers) else ()
    suspects: deque[Frame] = deque()  # each is tried again at the end, with nothing beside it
    tried_again: set[Frame] = set()
    group = 1

    def submit(batch: list[Frame]) -> None:
        needed = {frame.molecule: references[frame.molecule] for frame in batch}
        running[executor.submit(_task, potential, needed, batch)] = batch

    try:
        while frames or suspects or running:
            while frames and len(running) < 2 * capacity(executor):
                size = min(group, 1 + len(frames) // (2 * capacity(executor)), len(frames))
                submit([frames.popleft() for _ in range(size)])
            if not running:
                submit([suspects.popleft()])
            for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                batch = running[future]
                if not isinstance(future.exception(), deaths):
                    entries, seconds = future.result()
                    keep(list(zip(batch, entries)))
                    group = int(
                        np.clip(_TASK_SECONDS / (seconds + 1e-9), 1, min(2 * group, _MAX_GROUP))
                    )
                elif batch[0] in tried_again:
                    keep([(batch[0], {"failure": "The worker died on it, twice."})])
                else:
                    suspects.extend(batch)
                    tried_again.update(batch)
                del running[future]
            report()
    finally:
        # After an interruption, what the workers have begun is finished and kept.
        for future in [future for future in running if not future.cancel()]:
            if future.exception() is None:
                keep(list(zip(running[future], future.result()[0])))
