"""Reads many frames at once, where they differ from one already understood only in their values.

Anything irregular is left to the careful reader, which alone gives meanings and error messages.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pes_data.dataset import Dataset, Frame
from pes_data.molecule import Molecule
from pes_data.xyz_syntax import PAIR, Lines, scalar

_VALUE = r"""("[^"\\]*"|[^\s"',;{\[]+)"""
_LABEL_WIDTH = 12


@dataclass(frozen=True)
class Meaning:
    """What the careful reader made of a frame's fields."""

    width: int
    species: int
    positions: slice
    forces: slice | None
    scales: tuple[float, float, float]  # length, energy, force
    energy_key: str | None  # "" for a comment that is one number
    molecule: Callable[[tuple[str, ...], Mapping[str, Any]], Molecule]


@lru_cache(maxsize=4096)
def _value(text: str) -> Any:
    return text[1:-1] if text[0] == '"' else scalar(text)


def read_alike(
    lines: Lines, comment: str, frame: Frame, meaning: Meaning, state_keys: tuple[str, ...]
) -> Dataset | None:
    """Take the buffered frames that follow the pattern of `frame`, which had this comment."""
    pattern, keys, end = "", [], 0
    for pair in PAIR.finditer(comment):
        if pair[1] in (meaning.energy_key, *frame.columns) or pair[1].lower() in (
            "dipole",
            *state_keys,
        ):
            pattern, end = pattern + re.escape(comment[end : pair.start(2)]) + _VALUE, pair.end()
            keys.append(pair[1])
    pattern += re.escape(comment[end:])
    if meaning.energy_key == "":
        pattern, keys = r"([-+]?\d*\.\S+)", [""]
    match, buffer, place = re.compile(rf"\s*{pattern}\s*").fullmatch, lines.buffer, lines.place
    rows, sizes, values, length = list[str](), [], [], len(buffer)
    while place + 2 < length and (count := buffer[place].strip()).isdecimal() and len(count) < 6:
        after = place + 2 + int(count)
        if after > length or after == place + 2 or not (found := match(buffer[place + 1])):
            break
        rows += buffer[place + 2 : after]
        sizes.append(after - place - 2)
        values.append(found.groups())
        place = after
    if len(sizes) < 2 or not rows[0].strip():
        return None
    try:
        data = _parsed(rows, sizes, dict(zip(keys, zip(*values))), frame, meaning, state_keys)
    except ValueError:
        return None
    lines.place, lines.frames = place, lines.frames + len(data)
    return data


def _parsed(
    rows: list[str],
    sizes: list[int],
    values: dict[str, tuple[str, ...]],
    frame: Frame,
    meaning: Meaning,
    state_keys: tuple[str, ...],
) -> Dataset:
    kinds = [
        (str(i), f"U{_LABEL_WIDTH}" if i == meaning.species else "f8") for i in range(meaning.width)
    ]
    table, count = np.loadtxt(rows, np.dtype(kinds), comments=None, ndmin=1), len(sizes)
    if len(table) != len(rows):
        raise ValueError("blank rows")

    def finite(numbers: Any, scale: float) -> Any:
        if not np.isfinite(array := np.asarray(numbers, dtype=float)).all():
            raise ValueError("not finite")
        return array * scale

    def vectors(columns: slice, scale: float) -> Any:
        return finite(
            np.stack([table[str(i)] for i in range(meaning.width)[columns]], axis=1), scale
        )

    length, energy, force = meaning.scales
    dipoles, energies = np.full((count, 3), np.nan), np.full(count, np.nan)
    if meaning.energy_key is not None:
        energies = finite(values.pop(meaning.energy_key), energy)
    if frame.dipole is not None:
        texts = values[next(key for key in values if key.lower() == "dipole")]
        dipoles = finite([text.strip('"').split() for text in texts], length).reshape(count, 3)
    states = [key for key in values if key.lower() in state_keys]
    symbols, ends, known = (
        table[str(meaning.species)].tolist(),
        np.cumsum(sizes).tolist(),
        dict[Any, int](),
    )
    index = [
        known.setdefault((tuple(symbols[end - size : end]), *state), len(known))
        for end, size, *state in zip(ends, sizes, *(values[key] for key in states))
    ]
    molecules = tuple(
        meaning.molecule(labels, dict(zip(states, map(_value, state)))) for labels, *state in known
    )
    columns = {
        key: np.fromiter(map(_value, values[key]) if key in values else [value] * count, object)
        for key, value in frame.columns.items()
    }
    forces = (
        np.full((len(rows), 3), np.nan)
        if meaning.forces is None
        else vectors(meaning.forces, force)
    )
    return Dataset(
        molecules,
        np.array(index),
        vectors(meaning.positions, length),
        energies,
        forces,
        dipoles,
        columns,
    )
