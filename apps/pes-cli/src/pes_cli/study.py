"""The folder in which a study keeps everything, so that the same command resumes it."""

import json
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import pes_sample
from pes_core import Potential, Progress
from pes_data import Dataset, FloatArray, InputError
from pes_data.atomic import atomic_path

FORMAT_VERSION = 1
_MANIFEST, _LOCK = "study.json", ".lock"


def check_study(folder: Path, identity: Mapping[str, Any]) -> None:
    """Refuse a folder that holds anything but the study that `identity` describes."""
    manifest, advice = folder / _MANIFEST, "Choose another folder with -o."
    if not manifest.exists():
        if folder.is_file() or any(not item.name.startswith(".") for item in folder.glob("*")):
            raise InputError(f"{folder} exists and is not a study. {advice}")
        return
    try:
        stored = dict(json.loads(manifest.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{manifest}: is damaged ({error}).") from error
    expected = json.loads(json.dumps({"format_version": FORMAT_VERSION, **identity}))
    if changed := [key for key, value in expected.items() if stored.get(key) != value]:
        raise InputError(f"{folder} holds a study with another {' and '.join(changed)}. {advice}")


@contextmanager
def open_study(folder: Path, identity: Mapping[str, Any]) -> Iterator[None]:
    """Create or resume the study, keeping other runs out of its folder."""
    check_study(folder, identity)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another run is working in {folder}.") from error
    with lock:
        write_json(folder / _MANIFEST, {"format_version": FORMAT_VERSION, **identity})
        yield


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
    def label(wanted: Dataset) -> Dataset:
        return pes_sample.label(
            level, wanted, store=store, executor=workers, reference=reference, progress=progress
        ).data

    return label
