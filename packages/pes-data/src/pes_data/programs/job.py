"""Collects geometries, energies and gradients in the order in which a program prints them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pes_data.arrays import FloatArray
from pes_data.dataset import Dataset, Frame
from pes_data.errors import InputError
from pes_data.molecule import Molecule
from pes_data.units import BOHR, HARTREE
from pes_data.xyz_syntax import is_number, number

REAL = r"([-+]?\d*\.\d+(?:[DE][-+]?\d+)?)"
_SAME = 2e-6  # Å
_HEADER_LINES = 8

Match = re.Match[str]


@dataclass
class _Step:
    molecule: Molecule
    positions: FloatArray
    energy: float | None = None
    method: str = ""
    forces: FloatArray | None = None


class Job:
    """A later energy at one geometry replaces an earlier one, and the forces that went with it."""

    def __init__(self, program: str, text: str) -> None:
        self.program, self.text = program, re.sub(r"\n\s*\n", "\n", text.replace("\t", " "))
        self.basis, self.charge, self.multiplicity = "", 0, 0
        self.steps: list[_Step] = []

    def find(self, pattern: str) -> Match | None:
        return re.search(pattern, self.text, re.I | re.M)

    def require(self, ending: str, failure: str) -> None:
        if found := self.find(failure):
            raise InputError(
                f"the {self.program} job failed or did not converge: {found[0].strip()!r}."
            )
        if not re.search(ending, self.text[-20_000:], re.I):
            raise InputError(
                f"the {self.program} job did not end normally, or the file is cut short."
            )

    def scan(self, handlers: Mapping[str, Callable[[Match], object]]) -> "Job":
        events = [
            (match, handle)
            for pattern, handle in handlers.items()
            for match in re.finditer(pattern, self.text, re.I | re.M)
        ]
        for match, handle in sorted(events, key=lambda event: event[0].start()):
            handle(match)
        return self

    def rows(self, match: Match, row: str) -> list[tuple[str, ...]]:
        """Return the groups of the consecutive lines that look like `row`, below a heading."""
        pattern, found = re.compile(rf" *{row}[^\n]*\n?".replace("  ", " +"), re.I), []
        place = self.text.find("\n", match.end()) + 1
        for _ in range(_HEADER_LINES):
            if not place or pattern.match(self.text, place):
                break
            place = self.text.find("\n", place) + 1
        while place and (line := pattern.match(self.text, place)):
            found.append(line.groups())
            place = line.end()
        if not found:
            raise InputError(f"no table follows {match[0].strip()!r}.")
        return found

    def geometry(self, rows: Sequence[Sequence[str]], unit: float, is_new: bool = False) -> None:
        """Each row is an element and three coordinates."""
        molecule, positions = (
            Molecule.from_symbols([row[0] for row in rows]),
            unit * _reals([row[1:] for row in rows]),
        )
        last = self.steps[-1] if self.steps and not is_new else None
        if not (
            last and last.molecule == molecule and np.abs(last.positions - positions).max() < _SAME
        ):
            self.steps.append(_Step(molecule, positions))

    def energy(self, method: str, text: str) -> None:
        if not self.steps:
            raise InputError(
                "an energy comes before any geometry. Have the program print its coordinates."
            )
        step, value = self.steps[-1], number(text) * HARTREE
        if step.energy is None or abs(step.energy - value) > 1e-5:
            step.energy, step.method, step.forces = value, method, None

    def gradient(self, rows: Sequence[Sequence[str]], sign: int = -1) -> None:
        """In hartree/bohr."""
        if not self.steps or len(rows) != len(self.steps[-1].positions):
            raise InputError(
                "a gradient does not have a row for each atom; the file may be cut short."
            )
        self.steps[-1].forces = sign * HARTREE / BOHR * _reals(rows)

    def dataset(self, charge: int | None, multiplicity: int | None) -> Dataset:
        steps = [step for step in self.steps if step.energy is not None]
        if not steps:
            raise InputError(f"holds no {self.program} energy that can be read.")
        if len(methods := sorted({step.method for step in steps})) > 1:
            raise InputError(
                f"mixes levels of theory: {' and '.join(methods)}. Run one level in each job."
            )
        if charge is None or charge == self.charge:
            charge, multiplicity = self.charge, multiplicity or self.multiplicity or None
        frames = (
            Frame(
                Molecule(s.molecule.numbers, s.molecule.masses, charge, multiplicity),
                s.positions,
                s.energy,
                s.forces,
            )
            for s in steps
        )
        return Dataset.from_frames(
            frames,
            f"{'/'.join(filter(None, (methods[0], self.basis))).upper()} ({self.program})".strip(),
        )


def _reals(rows: Sequence[Sequence[str]]) -> FloatArray:
    if not all(len(row) == 3 and all(map(is_number, row)) for row in rows):
        raise InputError("a table does not have three numbers for each atom.")
    return np.array([[number(text) for text in row] for row in rows])


XYZ = rf"{REAL} *{REAL} *{REAL}"  # fixed-width columns may touch
