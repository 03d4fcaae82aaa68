"""Labels on disk as soon as they exist: one JSON line each, only ever appended."""

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from pes_data import Frame, InputError
from pes_data.atomic import require_writable

KIND, FORMAT_VERSION = "labels", 1
_SYNC_SECONDS = 1.0

# Either {"energy", "forces", "dipole"}, of which the last two may be None, or {"failure"}.
Entry = dict[str, Any]


def label_key(level: str, frame: Frame) -> str:
    """Identify a calculation by its level, species, atom order and positions (to 1e-10 Å)."""
    molecule = frame.molecule
    what = json.dumps([level, molecule.numbers.tolist(), molecule.charge, molecule.multiplicity])
    positions = (np.round(frame.positions, 10) + 0.0).astype("<f8")  # adding 0 turns −0 into 0
    return hashlib.sha256(what.encode() + positions.tobytes()).hexdigest()[:32]


class LabelStore:
    """Results by `label_key`. With no path they are kept in memory only."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.entries: dict[str, Entry] = {}
        self._synced = time.monotonic()
        if self.path:
            require_writable(self.path)
            if self.path.exists() and self.path.stat().st_size:
                self._read(self.path)

    def _read(self, path: Path) -> None:
        with path.open(encoding="utf-8", errors="replace") as file:
            values = (_parsed(line) for line in file if line.strip())
            header = next(values, None) or {}
            if header.get("kind") != KIND:
                raise InputError(f"{path}: is not a store of labels.")
            if header.get("format_version") != FORMAT_VERSION:
                raise InputError(f"{path}: is from a newer release. Upgrade the toolkit.")
            # A line that a crash cut short is passed over, and its label computed again.
            self.entries = {entry.pop("key"): entry for entry in values if entry and "key" in entry}

    def add(self, level: str, results: list[tuple[Frame, Entry]]) -> None:
        lines = []
        for frame, entry in results:
            key, molecule = label_key(level, frame), frame.molecule
            self.entries[key] = entry
            # With its geometry, a line is of use without the run that wrote it.
            about = {
                "level": level,
                "numbers": molecule.numbers.tolist(),
                "charge": molecule.charge,
                "multiplicity": molecule.multiplicity,
                "positions": frame.positions.tolist(),
            }
            lines.append(json.dumps({"key": key, **entry, **about}))
        if self.path is None or not lines:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab", buffering=0) as file:
            header = (
                "" if file.tell() else json.dumps({"kind": KIND, "format_version": FORMAT_VERSION})
            )
            # Each write starts a new line, in case the last one was cut short.
            text = memoryview("\n".join([header, *lines]).encode())
            while text:
                text = text[file.write(text) :]
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(file.fileno())
                self._synced = time.monotonic()


def _parsed(line: str) -> Entry | None:
    try:
        value = json.loads(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
