"""Finds the well that a minimum tunnels to, and checks that the two are equivalent."""

import itertools
from dataclasses import dataclass

import numpy as np

from pes_core import ConvergenceError, PermutationGroup, StationaryPoint, Surface, find_minimum
from pes_core.binding import likely_orders
from pes_core.paths import aligned, same_geometry
from pes_data import FloatArray, InputError
from pes_data.units import WAVENUMBER
from pes_instanton.operations import Operation, generated
from pes_instanton.rough_path import rough_action

_NEGLIGIBLE = 4.0  # an action this much larger changes a level by under 2 %
_SHORTLIST, _FURTHEST = 6, 1.8  # wells compared by action; their distance over the nearest's
_EQUAL_ENERGY, _EQUAL_ZERO_POINT = 0.01 * WAVENUMBER, 0.1 * WAVENUMBER


class NoEquivalentWellError(InputError):
    """The minimum has no equivalent well to tunnel to."""


class NoBarrierError(ConvergenceError):
    """The wells have merged, or the barrier between them is too low for an instanton."""


@dataclass(frozen=True)
class SecondWell:
    positions: FloatArray  # aligned with the first
    operation: Operation | None  # None if equal to the first by accident rather than symmetry


class Wells:
    """The images of a minimum under permutations of like atoms and inversion."""

    def __init__(self, surface: Surface, minimum: StationaryPoint) -> None:
        self._surface, self._minimum = surface, minimum
        self._operations, self._images = self._images_near(minimum.positions)
        self._is_first = same_geometry(surface, self._images, minimum.positions)

    @property
    def keeping(self) -> list[Operation]:
        """The true symmetries that leave the minimum as it is."""
        same = itertools.compress(self._operations, self._is_first)
        return [operation for operation in same if not self._flaw(operation)]

    def nearby(self) -> list[SecondWell]:
        """Return the image of least estimated action, then any others that are not negligible."""
        surface, start = self._surface, self._minimum.positions
        distances = np.sqrt(np.sum((self._images - start) ** 2, axis=2) @ surface.molecule.masses)
        others = np.flatnonzero(~self._is_first)
        if not others.size:
            raise NoEquivalentWellError(
                f"{surface.molecule.formula} has no equivalent well: every symmetry operation "
                "gives the same minimum again. If there is a second one, name it with --well."
            )
        others = others[np.argsort(distances[others], kind="stable")]
        others = others[distances[others] < _FURTHEST * distances[others[0]]]
        kinds = np.split(others, np.flatnonzero(np.diff(distances[others]) > 1e-3) + 1)[:_SHORTLIST]
        if len(kinds) > 1:
            actions = np.array(
                [rough_action(surface, self._minimum, self._images[k[0]]) for k in kinds]
            )
            ranks = np.argsort(actions, kind="stable")
            kinds = [
                kinds[i] for i in ranks if i == ranks[0] or actions[i] < actions.min() + _NEGLIGIBLE
            ]
        # Isotopes may leave only some of the equally near wells equivalent.
        return [self._by_symmetry([self._operations[i] for i in kind]) for kind in kinds]

    def moved(self, old: SecondWell) -> SecondWell:
        """Return the well that corresponds to one on a similar surface."""
        if old.operation is None:
            return self.named(old.positions)
        start = self._minimum.positions
        if same_geometry(self._surface, old.operation(start), start):
            raise NoBarrierError(
                "The barrier vanishes: both wells relax to one symmetric minimum, so there is no "
                "tunnelling splitting."
            )
        return self._by_symmetry([old.operation])

    def named(self, geometry: FloatArray) -> SecondWell:
        """Check the well that the user gives."""
        surface, first = self._surface, self._minimum
        second = find_minimum(surface, geometry)
        if same_geometry(surface, second.positions, first.positions):
            raise InputError(
                "The second geometry relaxes to the first well. Is its atom order right?"
            )
        operations, images = self._images_near(second.positions)
        matching = list(
            itertools.compress(operations, same_geometry(surface, images, second.positions))
        )
        if any(not self._flaw(operation) for operation in matching):
            return self._by_symmetry(matching)
        energy = abs(second.energy - first.energy)
        zero_point = abs(second.modes.zero_point_energy - first.modes.zero_point_energy)
        if energy > _EQUAL_ENERGY or zero_point > _EQUAL_ZERO_POINT:
            raise InputError(
                f"Unequal wells: their energies differ by {energy / WAVENUMBER:.3g} and their "
                f"zero-point energies by {zero_point / WAVENUMBER:.3g} cm⁻¹. This method gives "
                "splittings between equivalent wells only."
            )
        if matching:
            return self._by_symmetry(matching)
        return SecondWell(aligned(surface, second.positions, first.positions), None)

    def _images_near(self, target: FloatArray) -> tuple[list[Operation], FloatArray]:
        surface, start = self._surface, self._minimum.positions
        molecule = surface.molecule
        if surface.is_free:
            orders = likely_orders(
                molecule, start, target, PermutationGroup.of_like(molecule.numbers)
            )
            operations = [
                Operation.of(order, sign * np.eye(3)) for order in orders for sign in (1, -1)
            ]
        else:
            generators = [Operation.of(p, np.eye(3)) for p in surface.permutations.generators]
            generators += [Operation.of(range(len(start)), m) for m in surface.point_operations]
            operations = generated(generators, len(start))
        return operations, aligned(surface, np.array([op(start) for op in operations]), target)

    def _flaw(self, operation: Operation) -> str:
        """Say why an operation is not a symmetry of the nuclear motion, if it is not."""
        masses = self._surface.molecule.masses
        if not np.allclose(masses[list(operation.order)], masses, rtol=1e-7):
            return "exchanges different isotopes, so its zero-point energy differs"
        if operation.order not in self._surface.permutations:
            return "exchanges atoms that this surface tells apart; refit it with that symmetry"
        return ""

    def _by_symmetry(self, operations: list[Operation]) -> SecondWell:
        start = self._minimum.positions
        for operation in operations:
            if not self._flaw(operation):
                return SecondWell(aligned(self._surface, operation(start), start), operation)
        raise InputError(
            f"Unequal wells: the other well, with atoms in the order {list(operations[0].order)}, "
            f"{self._flaw(operations[0])}. This method serves equivalent wells only."
        )
