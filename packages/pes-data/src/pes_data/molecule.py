"""What a geometry is a geometry of."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pes_data import elements
from pes_data.arrays import FloatArray, IntArray, frozen
from pes_data.errors import InputError


class Molecule:
    """Elements in the user's order, with masses (u), total charge and spin multiplicity.

    Masses default to the most abundant isotopes, and the multiplicity to the lowest possible.
    """

    def __init__(
        self,
        numbers: ArrayLike,
        masses: ArrayLike | None = None,
        charge: int = 0,
        multiplicity: int | None = None,
    ) -> None:
        self.numbers: IntArray = frozen(np.array(numbers, dtype=np.int64))
        if self.numbers.ndim != 1 or not self.numbers.size:
            raise InputError("A molecule needs a list of at least one atomic number.")
        if self.numbers.min() < 1 or self.numbers.max() > elements.HEAVIEST:
            raise InputError(f"Atomic numbers run from 1 to {elements.HEAVIEST}.")
        if masses is None:
            masses = [elements.common_mass(number) for number in self.numbers.tolist()]
        self.masses: FloatArray = frozen(np.array(masses, dtype=np.float64))
        if self.masses.shape != self.numbers.shape or not np.all(
            np.isfinite(self.masses) & (self.masses > 0)
        ):
            raise InputError("A molecule needs one positive mass for each atom.")
        electrons = int(self.numbers.sum()) - charge
        if multiplicity is None:
            multiplicity = 1 + electrons % 2
        if charge != int(charge) or not 0 <= electrons <= 2 * int(self.numbers.sum()) + 8:
            raise InputError(f"{self.formula} cannot have charge {charge}.")
        if not 1 <= multiplicity <= electrons + 1 or (electrons + multiplicity) % 2 != 1:
            raise InputError(
                f"{self.formula} with charge {charge} has {electrons} electrons and cannot have "
                f"multiplicity {multiplicity}. Check --charge and --multiplicity."
            )
        self.charge = int(charge)
        self.multiplicity = int(multiplicity)
        self._key = (self.numbers.tobytes(), self.masses.tobytes(), self.charge, self.multiplicity)

    @classmethod
    def from_symbols(
        cls, symbols: Iterable[str], charge: int = 0, multiplicity: int | None = None
    ) -> "Molecule":
        """Build from labels such as `["O", "H", "D"]` or `"O H D"`."""
        labels = symbols.split() if isinstance(symbols, str) else symbols
        atoms = [elements.parse_atom(label) for label in labels]
        return cls([z for z, _ in atoms], [mass for _, mass in atoms], charge, multiplicity)

    @property
    def n_atoms(self) -> int:
        return len(self.numbers)

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(elements.symbol(number) for number in self.numbers)

    @property
    def formula(self) -> str:
        """The formula in Hill order."""
        counts = Counter(self.symbols)
        first = [name for name in ("C", "H") if name in counts] if "C" in counts else []
        order = first + sorted(set(counts) - set(first))
        return "".join(name + (str(counts[name]) if counts[name] > 1 else "") for name in order)

    @property
    def species(self) -> tuple[str, int, int]:
        """Formula, charge and multiplicity: what fixes the Born-Oppenheimer surface."""
        return self.formula, self.charge, self.multiplicity

    def with_masses(self, masses: ArrayLike) -> "Molecule":
        return Molecule(self.numbers, masses, self.charge, self.multiplicity)

    def with_isotopes(self, isotopes: Mapping[int, str | float]) -> "Molecule":
        """Substitute atoms (counted from 0) by an isotope label (`D`, `18O`) or a mass in u."""
        masses = self.masses.copy()
        for atom, isotope in isotopes.items():
            if not 0 <= atom < self.n_atoms:
                raise InputError(f"No atom {atom}: atoms are numbered 0 to {self.n_atoms - 1}.")
            if not isinstance(isotope, str):
                masses[atom] = isotope
                continue
            number, masses[atom] = elements.parse_atom(isotope)
            if number != self.numbers[atom]:
                raise InputError(
                    f"Atom {atom} (counted from 0) is {self.symbols[atom]}, "
                    f"so it cannot be {isotope}."
                )
            if isotope[-1].isdigit():
                raise InputError(f"Write the mass number first, as in 13C, not {isotope}.")
        return self.with_masses(masses)

    def reordered(self, order: ArrayLike) -> "Molecule":
        """Return the molecule whose atom i is this one's atom `order[i]`."""
        index = np.asarray(order)
        return Molecule(self.numbers[index], self.masses[index], self.charge, self.multiplicity)

    def to_dict(self) -> dict[str, Any]:
        """Return plain values for which `Molecule(**values)` equals this one."""
        return {
            "numbers": self.numbers.tolist(),
            "masses": self.masses.tolist(),
            "charge": self.charge,
            "multiplicity": self.multiplicity,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Molecule) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return f"{self.formula} (charge {self.charge}, multiplicity {self.multiplicity})"

    def __repr__(self) -> str:
        return f"<Molecule {self}>"
