"""Everything about a reaction that follows from its saddle: path, reactants, products, symmetry."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pes_core.descent import Descent, descend
from pes_core.errors import ConvergenceError, OutsideDataError
from pes_core.fragments import Side, fragments_of, relaxed_side
from pes_core.modes import one_geometry
from pes_core.partition import log_side, symmetry_counts
from pes_core.progress import Progress, silent
from pes_core.stationary import StationaryPoint, describe, find_saddle
from pes_core.surface import Surface
from pes_data import FloatArray, InputError
from pes_data.geometry import pair_distances
from pes_data.units import BOLTZMANN, KCAL_PER_MOL

_NEAR = 0.5  # Å that an atom may move on the way to the saddle
_STATIONARY = 0.01  # eV/Å


class BarrierlessError(InputError):
    """No barrier stands above the reactants."""


@dataclass(frozen=True)
class Reaction:
    """Pairs run (reactants, products)."""

    surface: Surface
    saddle: StationaryPoint
    descents: tuple[Descent, Descent]
    sides: tuple[Side, Side]
    symmetry_numbers: tuple[float, float]  # equivalent saddles, forward and reverse
    electronic_levels: tuple[FloatArray, FloatArray]  # rows of degeneracy and energy (eV)

    @property
    def name(self) -> str:
        return " → ".join(side.name for side in self.sides)

    def reversed(self) -> "Reaction":
        pairs = ("descents", "sides", "symmetry_numbers", "electronic_levels")
        return replace(self, **{name: getattr(self, name)[::-1] for name in pairs})

    def log_reactants(self, temperatures: FloatArray, beads: int | None = None) -> FloatArray:
        """Return ln Q for a rate k = flux / Q, with energies counted from the saddle's.

        It holds the symmetry number and both electronic partition functions.
        """
        beta, (weights, levels) = 1 / (BOLTZMANN * temperatures), self.electronic_levels[0].T
        electronic = np.exp(-np.outer(beta, levels)) @ weights / self.surface.molecule.multiplicity
        height = self.saddle.energy - self.sides[0].energy
        return (
            log_side(self.sides[0], temperatures, beads)
            + beta * height
            + np.log(electronic / self.symmetry_numbers[0])
        )

    def path(self, spacing: float = 0.02) -> tuple[FloatArray, FloatArray]:
        """Return arc lengths (√u Å; negative towards the reactants) and geometries. They are
        `spacing` apart at the saddle, and more beyond 0.15 √u Å."""
        halves = []
        for descent in self.descents:
            last = np.arcsinh(descent.length / 0.15)
            steps = np.linspace(0, last, max(4, round(last * 0.15 / spacing)) + 1)[1:]
            halves.append(descent.at(0.15 * np.sinh(steps)))
        (back_arc, back), (arc, forth) = halves
        return (
            np.concatenate([-back_arc[::-1], [0], arc]),
            np.concatenate([back[::-1], self.saddle.positions[None], forth]),
        )


def find_reaction(
    surface: Surface,
    start: FloatArray,
    *,
    reactants: str | FloatArray | None = None,
    products: FloatArray | None = None,
    symmetry_number: float | None = None,
    electronic_levels: Sequence[tuple[float, float]] = (),
    progress: Progress = silent,
) -> Reaction:
    """Refine the saddle near `start`, and follow it down both sides.

    The reactants are the side with one molecule, else with the smallest fragment, else the higher.
    `reactants` may name a side (`H2 + CH3`); it and `products` may also be geometries, which are
    relaxed and used in place of the path's ends. `symmetry_number` is the forward one, and
    `electronic_levels` are the reactants' degeneracies and energies (eV).
    """
    if not surface.is_free:
        raise InputError("Rates need a free molecule, not a model well.")
    if not all(0 < g < np.inf and 0 <= energy < np.inf for g, energy in electronic_levels):
        raise InputError("An electronic level has a degeneracy above 0 and an energy of 0 or more.")
    saddle = _saddle_near(surface, one_geometry(surface, start), progress)
    descents, sides, numbers = [], [], []
    for number, sign in enumerate((-1, 1)):
        progress("Following the path", number, 2)
        descents.append(descend(surface, saddle, sign))
        sides.append(_side_at_end(surface, descents[-1]))
    given = [
        None if x is None or isinstance(x, str) else relaxed_side(surface, x)
        for x in (reactants, products)
    ]
    if _is_reversed(sides, reactants if isinstance(reactants, str) else None, given):
        descents, sides = descents[::-1], sides[::-1]
    sides = [own or side for own, side in zip(given, sides)]
    # Only operations that keep the direction of the reaction count, so step off the saddle.
    push = saddle.modes.vectors[0] / np.sqrt(surface.molecule.masses)[:, None]
    kept = symmetry_counts(surface.molecule, saddle.positions + 0.2 * push / np.abs(push).max())
    for side in sides:
        counts = [symmetry_counts(s.modes.molecule, s.modes.positions) for s in side.species]
        numbers.append(float(np.prod(counts, axis=0).sum() / kept.sum()))
    if symmetry_number is not None:
        if not 0 < symmetry_number < np.inf:
            raise InputError("The symmetry number must be above zero.")
        numbers = [symmetry_number, numbers[1] * symmetry_number / numbers[0]]
    levels = [np.array([[side.degeneracy(surface.molecule), 0.0]]) for side in sides]
    if len(electronic_levels):
        levels[0] = np.array(electronic_levels, dtype=float)
    for side in sides:
        if saddle.energy <= side.energy:
            raise BarrierlessError(
                "The reaction is barrierless: its saddle lies "
                f"{(side.energy - saddle.energy) / KCAL_PER_MOL:.2f} "
                f"kcal/mol below {side.name}. Capture then sets the rate; use trajectories."
            )
    return Reaction(
        surface,
        saddle,
        (descents[0], descents[1]),
        (sides[0], sides[1]),
        (numbers[0], numbers[1]),
        (levels[0], levels[1]),
    )


def _saddle_near(surface: Surface, start: FloatArray, progress: Progress) -> StationaryPoint:
    refusal = "The geometry is not a first-order saddle"
    point = describe(surface, start)
    if point.index == 0 or (point.index > 1 and point.max_force < _STATIONARY):
        hint = " If the energy falls all the way, the reaction is barrierless." * (
            point.max_force > _STATIONARY
        )
        raise InputError(f"{refusal}: it has {point.index} imaginary frequencies.{hint}")
    try:
        saddle = find_saddle(surface, start, 1e-6 if surface.is_costly else 1e-8, progress)
    except ConvergenceError as error:
        raise InputError(
            f"{refusal}, and none is near: the reaction may be barrierless. {error}"
        ) from error
    if (moved := np.linalg.norm(saddle.positions - start, axis=1).max()) > _NEAR:
        raise InputError(
            f"{refusal}; the nearest is {moved:.1f} Å away, so the reaction may be barrierless. "
            "To use that one, run `pes opt --saddle` first."
        )
    return saddle


def _side_at_end(surface: Surface, descent: Descent) -> Side:
    groups = fragments_of(surface.molecule, descent.end)
    try:
        side = relaxed_side(surface, descent.end, groups)
    except OutsideDataError as error:
        raise OutsideDataError(
            "The path does not reach its well: its end, relaxed and with any fragments pulled "
            "apart, lies outside the data that the surface was fitted to. Label geometries there.",
            error.molecule,
            error.positions,
        ) from error
    except ConvergenceError as error:
        raise ConvergenceError(f"The path does not reach a well. {error}") from error
    if len(groups) > 2:
        raise InputError(f"The path ends in {side.name}. Rates cover one or two molecules a side.")
    return side


def _is_reversed(sides: list[Side], name: str | None, given: list[Side | None]) -> bool:
    if name is not None:

        def letters(text: str) -> list[list[tuple[str, str]]]:
            return sorted(
                sorted(re.findall(r"([A-Z][a-z]?)(\d*)", part)) for part in text.split("+")
            )

        matches = [letters(side.name) == letters(name) for side in sides]
        if not any(matches):
            raise InputError(f"The path joins {sides[0].name} and {sides[1].name}, not {name}.")
        return not matches[0]
    for wanted, own in enumerate(given):
        if own is not None:
            misses = [np.abs(_shape(side) - _shape(own)).sum() for side in sides]
            return int(np.argmin(misses)) != wanted
    ranks = [(len(s.species), len(s.species[0].atoms), -round(s.energy, 5)) for s in sides]
    return ranks[1] < ranks[0]


def _shape(side: Side) -> FloatArray:
    return 1 / pair_distances(side.positions)
