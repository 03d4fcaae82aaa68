"""Bonds, torsions and centres of one geometry, by which paths are guessed and described."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from pes_core.coordinates import Coordinate, bonds
from pes_core.fragments import BOND, bond_lengths
from pes_data import FloatArray, Molecule

Bond = tuple[int, int]
BENT = 165.0  # degrees; at a wider angle a dihedral means nothing
_FLAT = 0.1  # the volume that three unit bonds span at a centre that counts as planar


@dataclass(frozen=True)
class Torsion:
    """A turn of the atoms `moving`, among them the axis's second, about a bond or hydrogen bond."""

    axis: Bond
    moving: tuple[int, ...]
    dihedrals: tuple[Coordinate, ...]

    def turned(self, positions: FloatArray, degrees: FloatArray) -> FloatArray:
        """Return a geometry for each of these increases of the dihedrals."""
        near, far = positions[list(self.axis)]
        direction = (far - near) / np.linalg.norm(far - near)
        turns = Rotation.from_rotvec(np.outer(degrees, direction), degrees=True).as_matrix()
        result = np.tile(positions, (len(degrees), 1, 1))
        result[:, self.moving] = far + (positions[list(self.moving)] - far) @ turns.mT
        return result

    def change(self, start: FloatArray, end: FloatArray) -> float:
        """Return the mean change of the dihedrals, from −180 to 180 degrees."""
        changes = np.radians([dihedral(end) - dihedral(start) for dihedral in self.dihedrals])
        return float(np.degrees(np.angle(np.exp(1j * changes).sum())))


class Structure:
    """A hydrogen atom belongs to its nearest heavy atom alone, however it is shared."""

    def __init__(self, molecule: Molecule, positions: FloatArray) -> None:
        self.molecule = molecule
        self.positions = positions
        stretch = np.linalg.norm(positions[:, None] - positions, axis=-1) / bond_lengths(molecule)
        np.fill_diagonal(stretch, np.inf)
        is_heavy = molecule.numbers > 1
        self.owners: dict[int, int] = {}
        for atom in np.flatnonzero(~is_heavy).tolist():
            to_heavy = np.where(is_heavy, stretch[atom], np.inf)
            self.owners[atom] = int((to_heavy if to_heavy.min() < BOND else stretch[atom]).argmin())
        heavy = np.argwhere(np.triu((stretch < BOND) & is_heavy & is_heavy[:, None]))
        self.bonds = {_bond(*pair) for pair in (*self.owners.items(), *heavy.tolist())}

    @cached_property
    def links(self) -> list[Bond]:
        """The shortest contacts that join the fragments, such as hydrogen bonds."""
        found: list[Bond] = []
        for i, j in sorted(set(bonds(self.molecule, self.positions)) - self.bonds):
            if j not in _reached(i, {*self.bonds, *found}):
                found.append((i, j))
        return found

    def neighbours(self, atom: int) -> list[int]:
        return _neighbours(atom, self.bonds)

    @cached_property
    def torsions(self) -> list[Torsion]:
        """Those about bonds in no ring. A hydrogen bond's axis joins its two heavy atoms."""
        axes = {_bond(*(self.owners.get(atom, atom) for atom in link)) for link in self.links}
        graph = {*self.bonds, *(axis for axis in axes if axis[0] != axis[1])}
        found = []
        for near, far in sorted(graph):
            rest = graph - {(near, far)}
            moving = _reached(far, rest)
            ends = [self._arms(a, b, rest) for a, b in ((near, far), (far, near))]
            dihedrals = tuple(Coordinate((i, near, far, j)) for i, j in itertools.product(*ends))
            if near not in moving and dihedrals:
                found.append(Torsion((near, far), tuple(sorted(moving)), dihedrals))
        return found

    def _arms(self, atom: int, other: int, graph: set[Bond]) -> list[int]:
        """Return the nearest atoms on `atom`'s side that lie off the axis."""
        arms = []
        for neighbour in _neighbours(atom, graph):
            if 180 - BENT < Coordinate((neighbour, atom, other))(self.positions) < BENT:
                arms.append(neighbour)
            else:
                arms += self._arms(neighbour, other, graph - {_bond(atom, neighbour)})
        return arms

    def handedness(self, atom: int, positions: FloatArray) -> int:
        """Return ±1 for the sense of the first three bonds at an atom, or 0 if they are flat."""
        arms = positions[self.neighbours(atom)[:3]] - positions[atom]
        if len(arms) < 3:
            return 0
        volume = np.linalg.det(arms / np.linalg.norm(arms, axis=1, keepdims=True))
        return int(np.sign(volume)) if abs(volume) > _FLAT else 0

    def inverted(self, other: FloatArray) -> list[int]:
        """Return the atoms whose bonds have the other sense in the geometry `other`."""
        atoms = range(self.molecule.n_atoms)
        return [
            a for a in atoms if self.handedness(a, self.positions) * self.handedness(a, other) < 0
        ]


def _bond(i: int, j: int) -> Bond:
    return min(i, j), max(i, j)


def _neighbours(atom: int, graph: set[Bond]) -> list[int]:
    return sorted(i + j - atom for i, j in graph if atom in (i, j))


def _reached(atom: int, graph: set[Bond]) -> set[int]:
    found = [atom]
    for one in found:
        found += [other for other in _neighbours(one, graph) if other not in found]
    return set(found)
