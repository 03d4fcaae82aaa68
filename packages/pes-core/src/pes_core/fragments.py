"""Separate molecules within one system. Each one's energy comes from the whole, pulled apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pes_core.modes import NormalModes
from pes_core.stationary import find_minimum
from pes_core.surface import Surface
from pes_data import BoolArray, FloatArray, IntArray, Molecule
from pes_data.elements import covalent_radius
from pes_data.geometry import centred

FAR = 100.0  # Å between fragments that have been pulled apart
BOND = 1.35  # times the sum of covalent radii


def bond_lengths(molecule: Molecule) -> FloatArray:
    """Return the sums of covalent radii, (n_atoms, n_atoms)."""
    radii = np.array([covalent_radius(number) for number in molecule.numbers])
    return radii[:, None] + radii


def groups_within(positions: FloatArray, limits: FloatArray | float) -> list[IntArray]:
    """Return the groups of atoms that chains of distances below `limits` join."""
    from scipy.sparse.csgraph import connected_components

    linked = np.linalg.norm(positions[:, None] - positions, axis=-1) < limits
    count, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]


def fragments_of(molecule: Molecule, positions: FloatArray) -> list[IntArray]:
    return groups_within(positions, BOND * bond_lengths(molecule))


def fragment_name(molecule: Molecule, atoms: IntArray) -> str:
    """Return a formula such as CD3 or HCl, which tells hydrogen's isotopes apart."""
    symbols = [
        "HDT"[int(np.clip(round(mass), 1, 3)) - 1] if name == "H" else name
        for name, mass in zip(np.array(molecule.symbols)[atoms], molecule.masses[atoms])
    ]
    counts = Counter(symbols)
    order = [name for name in ("C", "N", "H", "D", "T") if name in counts]
    order += sorted(set(counts) - set(order))
    return "".join(name + (str(counts[name]) if counts[name] > 1 else "") for name in order)


def pulled_apart(positions: FloatArray, groups: Sequence[IntArray]) -> FloatArray:
    apart = positions.copy()
    for number, atoms in enumerate(groups):
        apart[atoms] += [0, 0, number * FAR] - positions[atoms].mean(axis=0)
    return apart


class FragmentSurface(Surface):
    """Some atoms of a system as a molecule of their own, while the rest stay far away."""

    def __init__(self, whole: Surface, apart: FloatArray, atoms: IntArray) -> None:
        super().__init__(Molecule(whole.molecule.numbers[atoms], whole.molecule.masses[atoms]))
        self._whole, self._apart, self._atoms = whole, apart, atoms
        self.has_forces, self.is_costly = whole.has_forces, whole.is_costly
        self.has_analytic_hessian, self.hessian_step = (
            whole.has_analytic_hessian,
            whole.hessian_step,
        )

    def embedded(self, batch: FloatArray) -> FloatArray:
        """Return geometries of the whole system."""
        whole = np.tile(self._apart, (len(batch), 1, 1))
        place = self._apart[self._atoms].mean(axis=0)
        whole[:, self._atoms] = batch - batch.mean(axis=1, keepdims=True) + place
        return whole

    def _energy(self, batch: FloatArray) -> FloatArray:
        return self._whole.energy(self.embedded(batch))

    def _energy_and_forces(self, batch: FloatArray) -> tuple[FloatArray, FloatArray]:
        energies, forces = self._whole.energy_and_forces(self.embedded(batch))
        return energies, forces[:, self._atoms]

    def _hessian(self, batch: FloatArray) -> FloatArray:
        if not self.has_analytic_hessian:
            return super()._hessian(batch)
        own = (3 * self._atoms[:, None] + np.arange(3)).ravel()
        return self._whole.hessian(self.embedded(batch))[:, own[:, None], own]

    def _outside(self, batch: FloatArray) -> BoolArray:
        return self._whole.outside(self.embedded(batch))

    def require_inside(self, positions: FloatArray, what: str) -> None:
        self._whole.require_inside(self.embedded(self._batch(positions)[0]), what)


@dataclass(frozen=True)
class Species:
    """One fragment at its minimum, about its centre of mass. An atom has no modes."""

    name: str
    atoms: IntArray
    modes: NormalModes
    hessian: FloatArray


@dataclass(frozen=True)
class Side:
    """Reactants or products: one molecule, or several far apart, at their minima."""

    species: tuple[Species, ...]  # the smallest first
    positions: FloatArray  # of the whole system
    energy: float

    @property
    def name(self) -> str:
        return " + ".join(species.name for species in self.species)

    @property
    def ground_state(self) -> float:
        return self.energy + sum(species.modes.zero_point_energy for species in self.species)

    def degeneracy(self, whole: Molecule) -> int:
        """Two neutral radicals are doublets, of whose four states the surface has its own share."""
        odd = sum(int(whole.numbers[species.atoms].sum()) % 2 for species in self.species)
        return (
            4 if odd == 2 and not whole.charge and whole.multiplicity <= 3 else whole.multiplicity
        )

    def surface_of(self, whole: Surface, species: Species) -> FragmentSurface:
        return FragmentSurface(whole, self.positions, species.atoms)


def relaxed_side(
    surface: Surface, positions: FloatArray, groups: Sequence[IntArray] | None = None
) -> Side:
    """Pull the fragments apart, and relax each."""
    molecule = surface.molecule
    groups = fragments_of(molecule, positions) if groups is None else groups
    groups = sorted(groups, key=lambda atoms: (len(atoms), molecule.masses[atoms].sum(), atoms[0]))
    apart, found = pulled_apart(positions, groups), []
    for atoms in groups:
        part, name = FragmentSurface(surface, apart.copy(), atoms), fragment_name(molecule, atoms)
        if len(atoms) == 1:
            still = NormalModes(part.molecule, np.zeros((1, 3)), np.empty(0), np.empty((0, 1, 3)))
            found.append(Species(name, atoms, still, np.zeros((3, 3))))
            continue
        point = find_minimum(part, apart[atoms])
        apart = part.embedded(point.positions[None])[0]
        modes = replace(point.modes, positions=centred(point.positions, part.molecule.masses))
        found.append(Species(name, atoms, modes, point.hessian))
    return Side(tuple(found), apart, float(surface.energy(apart)))
