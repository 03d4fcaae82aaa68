"""What a comment line says of energy and units, in people's and programs' own words."""

import re
from collections.abc import Sequence
from typing import Any

from pes_data import xyz_syntax
from pes_data.elements import total_energy_estimate
from pes_data.errors import InputError
from pes_data.spellings import with_usual_keys, without_state
from pes_data.units import HARTREE

_NUMBER = re.compile(r"(?<![\w.*^/+−-])[-+−]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?(?![\w.])", re.I)
_BEFORE_ENERGY = re.compile(
    r"(?:^|[\s(])(?:(?:total_|potential_)?energy|e|e_?tot|e_?pot|e\(\S+\)|scf done)[\s:]*$", re.I
)
_ENERGY_UNIT = re.compile(
    r"[\s(\[]*(hartrees?|ha|eh|a\.?u\.?|m?ev|k(?:cal|j)/mol|cm-1)(?![\w/])", re.I
)
_KIND_OF_ENERGY = re.compile(
    r"\b(total|potential|kinetic|free|point|excitation|thermal|correlation|exchange|dispersion"
    r"|solvation|repulsion|ionisation|ionization|orbital|collision|gibbs)\s+(energy)",
    re.I,
)
_NEXT_KEY = re.compile(r"([,;])(?=[a-z_]\w*\s*=)", re.I)
_DECIMAL_COMMA = re.compile(r",\d")
_IN_HARTREE = re.compile(r"^energy:\s*\S+ gnorm:|^coordinates from orca-job", re.I)  # xtb, ORCA
_BOHR = re.compile(r"(?<!/)(?<!per )\bbohrs?\b", re.I)
_IN_BOHR = re.compile(r"(?:^|\bin |\bunits?:? |[(\[])bohrs?(?:$|[\s.,;)\]])", re.I)
_IPI = re.compile(r"\b(\w+)\{(\w*)\}")
_IPI_POSITIONS = ("positions", "x_centroid", "x_centroid_even", "x_centroid_odd")
_IPI_UNITS = {"": "bohr", "automatic": "bohr", "atomic_unit": "bohr", "ase": "angstrom"}
_QM9_COLUMNS = (
    "A", "B", "C", "mu", "alpha", "homo", "lumo", "gap", "r2", "zpve", "U0", "U", "H", "G", "Cv",
)  # fmt: skip
_LIKE_A_TOTAL = 0.1  # the estimate of a total energy is good to this share, but for hydrogen


def tidied(comment: str) -> str:
    """Give a typed comment the spelling of keys. That of extxyz is left as it is."""
    if "properties=" in comment.lower() or '="' in comment:
        return comment
    comment = _NEXT_KEY.sub(r"\1 ", comment)
    return with_usual_keys(_KIND_OF_ENERGY.sub(r"\1_\2", comment))


def keys_and_title(comment: str) -> tuple[dict[str, Any], str]:
    """Return a comment's keys, with those that a program's habits imply, and the other text."""
    if xyz_syntax.QM9.fullmatch(comment):
        return _qm9_keys(comment), ""
    keys, title = xyz_syntax.key_values(comment)
    if _IN_HARTREE.match(title):
        keys.setdefault("energy_unit", "hartree")
    if "{" in title and "CELL" in title.upper():
        keys |= _ipi_keys(title)
    if _IN_BOHR.search(title):
        keys.setdefault("length_unit", "bohr")
    for key in ("unit", "units"):
        if str(keys.get(key)).lower() in ("bohr", "angstrom"):
            keys.setdefault("length_unit", keys.pop(key))
    return keys, title


def require_clear_length(title: str) -> None:
    """For a file whose length unit nobody has stated."""
    if _BOHR.search(title):
        raise InputError(
            "the comment speaks of bohr. State the unit of the coordinates: --length-unit bohr "
            "or --length-unit angstrom."
        )


def _qm9_keys(comment: str) -> dict[str, Any]:
    _, index, *values = comment.split()
    keys: dict[str, Any] = dict(zip(_QM9_COLUMNS, map(xyz_syntax.number, values)))
    return keys | {
        "gdb": int(index),
        "Properties": "species:S:1:pos:R:3:mulliken:R:1",
        "energy": keys["U0"] - keys["zpve"],
        "energy_unit": "hartree",
        "level": "B3LYP/6-31G(2df,p) (QM9)",
    }


def _ipi_keys(title: str) -> dict[str, Any]:
    for quantity, unit in _IPI.findall(title.lower()):
        if quantity in _IPI_POSITIONS:
            return {"length_unit": _IPI_UNITS.get(unit, unit)}
        if quantity != "cell":
            raise InputError(f"is i-PI's file of {quantity}, not of positions.")
    return {}


def numbers_in(title: str) -> list[str]:
    return _NUMBER.findall(title)


def unit_leading(title: str) -> str | None:
    """Return the energy unit that is left of a comment such as `energy=-76.4 hartree`."""
    written = _ENERGY_UNIT.match(title)
    return written[1] if written else None


def is_all_numbers(title: str) -> bool:
    return bool(title) and not _NUMBER.sub("", title).strip(",; ")


def energy_in(
    title: str, unit: float | None, numbers: Sequence[int]
) -> tuple[str | None, str | None]:
    """Return the energy in the text of a comment, and the unit written after it, if any.

    `unit` is the stated energy unit in eV. With one, numbers that might be the energy are never
    passed over. `numbers` are the frame's atomic numbers.
    """
    title = without_state(title)
    if re.fullmatch(r"[-+]?(nan|inf|infinity|\d+,\d+)", title, re.I):
        return title, None  # to be refused as a number
    found = list(_NUMBER.finditer(title))
    reals = [match for match in found if not match[0].lstrip("+-−").isdecimal()]
    named = [match for match in found if _BEFORE_ENERGY.search(title[: match.start()])]
    if not named and found and not found[0].start() and _ENERGY_UNIT.match(title, found[0].end()):
        named = found[:1]
    if len(named) == 1 and named[0] not in reals and _DECIMAL_COMMA.match(title, named[0].end()):
        return title[named[0].start() :].split()[0], None  # to be refused as a number
    if len(named) == 1:
        written = _ENERGY_UNIT.match(title, named[0].end())
        return named[0][0], written[1] if written else None
    if is_all_numbers(title) and len(found) == 1:
        # A bare integer is a frame number unless the user says that there are energies.
        return (None if title.isdecimal() and unit is None else found[0][0]), None
    if not reals:
        return None, None
    totals = [match for match in reals if unit and _is_like_a_total(match[0], unit, numbers)]
    if is_all_numbers(title):
        leads = reals[0] is found[0] and not _has_a_rival(reals, totals, unit)
        if leads or len(reals) == 1 or unit is None:
            return reals[0][0], None
    if unit is None:
        return None, None
    if len(totals) == 1:
        return totals[0][0], None
    raise InputError(
        f"the comment {title[:60]!r} does not say which number is the energy. Give its place "
        "among the numbers, counted from 0, with --energy-key."
    )


def _has_a_rival(
    reals: list[re.Match[str]], totals: list[re.Match[str]], unit: float | None
) -> bool:
    """Whether a later number looks more like an energy than the first, as after a distance."""
    if totals:
        return totals[0] is not reals[0]
    first, *others = (xyz_syntax.number(match[0]) * (unit or 0) for match in reals)
    return first > 0 and min(others, default=0) < -HARTREE


def _is_like_a_total(text: str, unit: float, numbers: Sequence[int]) -> bool:
    hartrees = xyz_syntax.number(text) * unit / HARTREE
    return abs(hartrees / total_energy_estimate(numbers) - 1) < _LIKE_A_TOTAL
