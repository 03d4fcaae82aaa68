"""Symmetry operations on geometries, and the levels of the wells that they connect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pes_core import Surface
from pes_core.paths import same_geometry
from pes_data import FloatArray, InputError

MAX_OPERATIONS = 6000


@dataclass(frozen=True)
class Operation:
    """Permutes the atoms and maps space: by ±1 for a free molecule, else by a point operation."""

    order: tuple[int, ...]
    matrix: tuple[float, ...]  # 3 × 3

    @classmethod
    def of(cls, order: Sequence[int] | np.ndarray, matrix: FloatArray) -> "Operation":
        return cls(tuple(map(int, order)), tuple(matrix.ravel().tolist()))

    @property
    def key(self) -> tuple[float, ...]:
        return (*self.order, *(round(value, 6) + 0.0 for value in self.matrix))

    def __call__(self, positions: FloatArray) -> FloatArray:
        return positions[..., self.order, :] @ np.reshape(self.matrix, (3, 3))

    def then(self, other: "Operation") -> "Operation":
        matrix = np.reshape(self.matrix, (3, 3)) @ np.reshape(other.matrix, (3, 3))
        return Operation.of([self.order[i] for i in other.order], matrix)


def generated(generators: Sequence[Operation], n_atoms: int) -> list[Operation]:
    """Return the whole group, identity first."""
    group = [Operation.of(range(n_atoms), np.eye(3))]
    seen = {group[0].key}
    for element in group:
        for product in map(element.then, generators):
            if product.key not in seen:
                seen.add(product.key)
                group.append(product)
        if len(group) > MAX_OPERATIONS:
            raise InputError(f"The wells are related by over {MAX_OPERATIONS} operations.")
    return group


def path_counts(
    surface: Surface,
    well: FloatArray,
    keeping: Sequence[Operation],
    rearrangements: Sequence[tuple[Operation, FloatArray]],
) -> FloatArray:
    """Count the equivalent paths of each kind between each two wells: (kinds, wells, wells).

    `keeping` leave the first well as it is. A rearrangement is the operation that gives its other
    well, and the geometry halfway along its path.
    """
    stabiliser = generated(keeping, len(well))
    group = generated([*keeping, *(operation for operation, _ in rearrangements)], len(well))
    well_of: dict[tuple[float, ...], int] = {}
    for element in group:
        if element.key not in well_of:
            number = len(well_of) // len(stabiliser)
            well_of |= {keep.then(element).key: number for keep in stabiliser}
    n_wells = len(group) // len(stabiliser)
    counts = np.zeros((len(rearrangements), n_wells, n_wells))
    for count, (operation, middle) in zip(counts, rearrangements):
        edges = [(well_of[k.key], well_of[operation.then(k).key]) for k in group]
        # Each distinct path turns up once for every operation that maps it onto itself.
        repeats = sum(
            set(edge) == set(edges[0]) and bool(same_geometry(surface, element(middle), middle))
            for element, edge in zip(group, edges)
        )
        for i, j in edges:
            count[[i, j], [j, i]] += 1 / repeats
    return counts
