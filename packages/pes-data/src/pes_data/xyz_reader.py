"""Gives the fields of xyz and extxyz frames their meaning and units."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TextIO

import numpy as np

from pes_data import units, xyz_syntax
from pes_data.arrays import FloatArray
from pes_data.builder import Builder
from pes_data.dataset import Dataset, Frame
from pes_data.errors import InputError
from pes_data.molecule import Molecule
from pes_data.xyz_bulk import Meaning, read_alike

_PLAIN = "species:S:1:pos:R:3"
_SOURCE = "(ref|dft|qm|xtb|tot|total)"
_ENERGY_KEY = re.compile(f"{_SOURCE}_?energy|energy_{_SOURCE}", re.I)
_FORCES_KEY = re.compile(f"force|gradients?|{_SOURCE}_?forces?|forces?_{_SOURCE}", re.I)
# The energy as MSA and CREST, xtb, and ORCA put it in a plain comment.
_COMMENT_ENERGY = re.compile(r"^(\S+)$|^energy:\s*(\S+)|\sE\s+(\S+)$", re.I)
_IN_HARTREE = re.compile(r"^energy:\s*\S+ gnorm:|^coordinates from orca-job", re.I)
_CHARGE, _SPIN = ("charge", "total_charge", "chrg"), ("multiplicity", "mult", "spin_multiplicity")
_VACUUM = 6.0  # Å between periodic images, beyond which a molecule counts as isolated


@dataclass(frozen=True)
class ReadOptions:
    """What the user states about a file; see `pes_data.read`."""

    energy_unit: str | None = None
    length_unit: str | None = None
    force_unit: str | None = None
    gradients: bool = False
    energy_key: str | None = None
    forces_key: str | None = None
    charge: int | None = None
    multiplicity: int | None = None
    labels: bool = True


def read_xyz(file: TextIO, options: ReadOptions) -> tuple[Dataset, set[str]]:
    """Return the frames, and which of the "energy" and "length" units were stated."""
    frames, levels, stated = Builder(), set(), {"energy", "length"}
    lines, next_try = xyz_syntax.Lines(file), 0
    for block in xyz_syntax.blocks(lines):
        try:
            frame, level, stated_here, meaning = _frame(block, options)
        except InputError as error:
            raise InputError(f"frame {block.index} (line {block.line}): {error}") from error
        frames.add_frame(frame)
        if meaning and block.index >= next_try:
            if alike := read_alike(lines, block.comment, frame, meaning, _CHARGE + _SPIN):
                frames.add(alike)
            else:
                next_try = block.index + 5 + block.index // 10
        levels.add(level)
        stated &= stated_here
    if not frames:
        raise InputError("holds no frames.")
    levels.discard(None)
    if len(levels) > 1 and options.labels:
        raise InputError(f"mixes levels of theory: {sorted(map(str, levels))}. Split it by level.")
    level = str(levels.pop()) if levels and options.labels else None
    return frames.finished(level), stated


def _frame(
    block: xyz_syntax.Block, options: ReadOptions
) -> tuple[Frame, Any, set[str], Meaning | None]:
    keys, text = xyz_syntax.key_values(block.comment)
    properties = _take(keys, "properties")
    table = _atom_table(block.rows, properties)
    energy_unit = stated_unit("energy", options.energy_unit, keys)
    energy_unit = energy_unit or (units.HARTREE if _IN_HARTREE.match(text) else None)
    layout = {
        name.lower(): columns for name, columns in _layout(str(properties or _PLAIN))[0].items()
    }
    is_regular = "species" in layout and "pos" in layout and not {"masses", "mass"} & set(layout)
    length_unit = stated_unit("length", options.length_unit, keys)
    force_unit = stated_unit("force", options.force_unit, keys)
    length = length_unit or 1.0

    molecule = _molecule(table, keys, options)
    positions = _reals(_take(table, "pos", "positions"), "positions", 3) * length
    is_regular &= not require_isolated(
        positions, _take(keys, "lattice"), _take(keys, "pbc"), length
    )

    energy_key = _label_key(keys, options.energy_key, "energy", _ENERGY_KEY, "--energy-key")
    forces_key = _label_key(table, options.forces_key, "forces", _FORCES_KEY, "--forces-key")
    raw_energy, raw_forces = keys.pop(energy_key, None), table.pop(forces_key, None)
    raw_dipole, unnamed = _take(keys, "dipole"), table.pop("", None)
    level = _take(keys, "level", "level_of_theory")

    energy = forces = dipole = force_columns = None
    key, force_scale = None if raw_energy is None or not options.labels else energy_key, 1.0
    if options.labels:
        if raw_energy is None and (raw_energy := _comment_energy(text, energy_unit)) is not None:
            is_regular &= raw_energy == block.comment
            key, text = "", "" if raw_energy == text else text
        if raw_energy is not None:
            if energy_unit is None and (properties is None and not _is_ase_style(block.comment)):
                raise InputError(
                    f"the comment gives an energy, {raw_energy}, but plain xyz has no unit for "
                    "it. State one, such as --energy-unit hartree."
                )
            energy = float(_reals([[str(raw_energy)]], "energy", 1)[0, 0]) * (energy_unit or 1.0)
        if unnamed is not None:
            if len(unnamed[0]) != 3 or not (force_unit or (energy_unit and length_unit)):
                raise InputError(
                    f"{len(unnamed[0])} unnamed columns follow the coordinates. If they are three "
                    "force components, state --force-unit, and --gradients for gradients; "
                    "otherwise name them in a Properties= key."
                )
            raw_forces = unnamed
        if raw_forces is not None:
            sign = -1 if options.gradients or "gradient" in forces_key.lower() else 1
            force_scale = sign * (force_unit or (energy_unit or 1.0) / length)
            forces = _reals(raw_forces, "forces", 3) * force_scale
            force_columns = slice(-3, None) if unnamed else layout[forces_key.lower()]
        if raw_dipole is not None:
            dipole = _reals([_vector(raw_dipole)], "dipole", 3)[0] * length
    if text:
        keys.setdefault("comment", text)
    extra = {k: [[xyz_syntax.scalar(v) for v in row] for row in rows] for k, rows in table.items()}
    stated = {name for name, unit in (("energy", energy_unit), ("length", length_unit)) if unit}
    meaning = None
    if is_regular and not extra:
        meaning = Meaning(
            len(block.rows[0]),
            layout["species"].start,
            layout["pos"],
            force_columns,
            (length, energy_unit or 1.0, force_scale),
            key,
            lambda labels, state: _molecule(
                {"species": [[s] for s in labels]}, dict(state), options
            ),
        )
    return Frame(molecule, positions, energy, forces, dipole, keys, extra), level, stated, meaning


def _is_ase_style(comment: str) -> bool:
    return re.search(r"\b(pbc|lattice)\s*=", comment, re.I) is not None


def _comment_energy(text: str, energy_unit: float | None) -> str | None:
    match = _COMMENT_ENERGY.search(text)
    value = match[match.lastindex or 0] if match else ""
    # A bare integer is a frame number unless the user says that there are energies.
    if value.isdecimal() and energy_unit is None:
        return None
    return value if xyz_syntax.is_number(value.replace(",", ".")) else None


def _take(mapping: dict[str, Any], *names: str) -> Any:
    """Remove and return the first of `names` present, in any letter case."""
    for key in mapping:
        if key.lower() in names:
            return mapping.pop(key)
    return None


def stated_unit(quantity: str, option: str | None, keys: dict[str, Any]) -> float | None:
    """Return the unit that the user or the file states; they must not disagree."""
    lookup = getattr(units, f"{quantity}_unit")
    in_file = _take(keys, f"{quantity}_unit", f"{quantity}_units")
    sizes = {lookup(str(name)) for name in (option, in_file) if name is not None}
    if len(sizes) > 1:
        raise InputError(f"the file's {quantity} unit is {in_file}, not {option}.")
    return sizes.pop() if sizes else None


def _label_key(
    found: Iterable[str], chosen: str | None, usual: str, others: re.Pattern[str], option: str
) -> str:
    names = [name for name in found if name]
    if chosen in names:
        return str(chosen)
    matches = [name for name in names if name.lower() == (chosen or usual).lower()]
    if chosen and not matches:
        raise InputError(f"no {chosen!r}; found {names}. Choose one with {option}.")
    matches = matches or [name for name in names if others.fullmatch(name)]
    if len(matches) > 1:
        raise InputError(f"any of {matches} could be the {usual}. Choose one with {option}.")
    return matches[0] if matches else usual


@lru_cache(maxsize=64)
def _layout(properties: str) -> tuple[dict[str, slice], int]:
    if not re.fullmatch(r"([^:]+:[SRIL]:[1-9]\d{0,3}:)+", properties + ":", re.I):
        raise InputError(f"Properties={properties[:60]} is not a list of name:type:count.")
    parts, layout, width = properties.split(":"), {}, 0
    for name, count in zip(parts[::3], parts[2::3]):
        layout[name] = slice(width, width + int(count))
        width += int(count)
    return layout, width


def _atom_table(rows: list[list[str]], properties: Any) -> dict[str, list[list[str]]]:
    """Cut the rows into named columns; those that nothing names come under ''."""
    layout, width = _layout(str(properties or _PLAIN))
    for atom, row in enumerate(rows):
        if len(row) < width or len(row) != len(rows[0]):
            expected = width if len(row) < width else len(rows[0])
            raise InputError(
                f"atom {atom} has {len(row)} fields, not {expected}: {' '.join(row)[:60]!r}."
            )
    if len(rows[0]) > width:
        layout = {**layout, "": slice(width, None)}
    return {name: [row[columns] for row in rows] for name, columns in layout.items()}


def _reals(rows: list[list[str]] | None, name: str, width: int) -> FloatArray:
    if rows is None or len(rows[0]) != width:
        raise InputError(f"expected {width} number(s) for the {name}.")
    try:
        values = np.array(rows, dtype=np.float64)
    except ValueError:
        values = np.array([[xyz_syntax.number(text) for text in row] for row in rows])
    if not np.isfinite(values).all():
        raise InputError(f"NaN or infinite {name}. Remove or recompute this frame.")
    return values


def _vector(value: Any) -> list[str]:
    return re.sub(r"[\[\]{},;]", " ", str(value)).split()


def _integer(value: Any, name: str) -> int | None:
    if value is None:
        return None
    real = xyz_syntax.number(str(value))
    if not math.isfinite(real) or real != int(real):
        raise InputError(f"the {name} must be a whole number, not {value}.")
    return int(real)


_named_molecule = lru_cache(maxsize=1024)(Molecule.from_symbols)


def _molecule(table: dict[str, Any], keys: dict[str, Any], options: ReadOptions) -> Molecule:
    species = _take(table, "species", "symbols", "element") or _take(table, "z", "numbers")
    if species is None:
        raise InputError("Properties= names no species column.")
    charge = _integer(_take(keys, *_CHARGE), "charge")
    spin = _integer(_take(keys, *_SPIN), "multiplicity")
    molecule = _named_molecule(
        tuple(row[0] for row in species),
        (charge or 0) if options.charge is None else options.charge,
        spin if options.multiplicity is None else options.multiplicity,
    )
    masses = _take(table, "masses", "mass")
    return molecule if masses is None else molecule.with_masses(_reals(masses, "masses", 1)[:, 0])


def require_isolated(positions: FloatArray, lattice: Any, pbc: Any, length: float) -> bool:
    """Return whether there was a periodic cell to check."""
    periodic = [flag[0] in "Tt1" for flag in _vector("T T T" if pbc is None else pbc)]
    if lattice is None or not any(periodic):
        return False
    cell = _reals([_vector(lattice)], "lattice", 9).reshape(3, 3) * length
    for vector, repeats in zip(cell, periodic):
        size = np.linalg.norm(vector)
        if repeats and size > 0 and size - np.ptp(positions @ vector) / size < _VACUUM:
            raise InputError(
                "the atoms come near their periodic images, and only isolated molecules are "
                'supported. If the cell means nothing, set pbc="F F F".'
            )
    return True
