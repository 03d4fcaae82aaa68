"""ASE calculators as potentials, and potentials as ASE calculators."""

from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator, CalculationFailed, Calculator, all_changes

from pes_core.errors import EvaluationError
from pes_core.potential import Potential
from pes_core.surface import Surface
from pes_data import FloatArray, InputError, Molecule


def to_atoms(molecule: Molecule, positions: FloatArray) -> Atoms:
    """Return ASE atoms that state charge and spin in both of the ways that calculators read."""
    atoms = Atoms(molecule.numbers, positions, masses=molecule.masses)
    atoms.info.update(charge=molecule.charge, multiplicity=molecule.multiplicity)
    on_first = np.eye(1, molecule.n_atoms)[0]
    atoms.set_initial_charges(molecule.charge * on_first)
    atoms.set_initial_magnetic_moments((molecule.multiplicity - 1) * on_first)
    return atoms


class PotentialCalculator(Calculator):
    """Any potential for ASE. It binds again whenever elements, charge or spin change."""

    implemented_properties = ["energy", "free_energy", "forces", "dipole"]  # noqa: RUF012

    def __init__(self, potential: Potential, charge: int | None, multiplicity: int | None) -> None:
        super().__init__()
        self._potential = potential
        self._charge, self._multiplicity = charge, multiplicity
        self._surface: Surface | None = None

    def _molecule(self, atoms: Atoms) -> Molecule:
        charge = atoms.info.get("charge") if self._charge is None else self._charge
        spin = self._multiplicity or atoms.info.get("multiplicity")
        if charge is None and atoms.has("initial_charges"):
            charge = round(atoms.get_initial_charges().sum())
        if spin is None and atoms.get_initial_magnetic_moments().any():
            spin = round(abs(atoms.get_initial_magnetic_moments().sum())) + 1
        own = self._potential.molecule
        if own is not None and sorted(own.numbers) == sorted(atoms.numbers):
            charge = own.charge if charge is None else charge
            spin = own.multiplicity if spin is None and charge == own.charge else spin
        return Molecule(atoms.numbers, None, charge or 0, spin)

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        # ASE does not look at atoms.info, where charge and spin may be.
        rebound = self._surface is not None and self._surface.molecule != self._molecule(atoms)
        return list(all_changes) if rebound else super().check_state(atoms, tol)

    def calculate(
        self, atoms: Any = None, properties: Any = ("energy",), system_changes: Any = all_changes
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        assert self.atoms is not None
        if self.atoms.pbc.any():
            raise InputError("Only isolated molecules are supported. Set atoms.pbc = False.")
        molecule, positions = self._molecule(self.atoms), self.atoms.positions
        if self._surface is None or self._surface.molecule != molecule:
            self._surface = self._potential.surface(molecule, positions)
        if "forces" in properties:
            energy, self.results["forces"] = self._surface.energy_and_forces(positions)
        else:
            energy = self._surface.energy(positions)
        self.results["energy"] = self.results["free_energy"] = float(energy)
        if "dipole" in properties and self._surface.has_dipole:
            self.results["dipole"] = self._surface.dipole(positions)


class AsePotential(Potential):
    """An ASE calculator as a potential. `level` must identify its method and settings."""

    def __init__(self, calculator: BaseCalculator, level: str) -> None:
        self._calculator, self._level = calculator, level

    @property
    def level(self) -> str:
        return self._level

    def surface(self, molecule: Molecule, reference: FloatArray | None = None) -> Surface:
        return _AseSurface(molecule, self._calculator)


class _AseSurface(Surface):
    is_costly = True

    def __init__(self, molecule: Molecule, calculator: BaseCalculator) -> None:
        super().__init__(molecule)
        self.has_forces = "forces" in calculator.implemented_properties
        self._atoms = to_atoms(molecule, np.zeros((molecule.n_atoms, 3)))
        self._atoms.calc = calculator

    def _evaluate(self, positions: FloatArray, with_forces: bool) -> tuple[float, Any]:
        self._atoms.positions = positions
        try:
            forces = self._atoms.get_forces() if with_forces else None
            return self._atoms.get_potential_energy(), forces
        except CalculationFailed as error:
            raise EvaluationError(f"The ASE calculator failed: {error}") from error

    def _energy(self, batch: FloatArray) -> FloatArray:
        return np.array([self._evaluate(positions, False)[0] for positions in batch], dtype=float)

    def _energy_and_forces(self, batch: FloatArray) -> tuple[FloatArray, FloatArray]:
        if not self.has_forces:
            return super()._energy_and_forces(batch)
        energies, forces = zip(*(self._evaluate(positions, True) for positions in batch))
        return np.array(energies, dtype=float), np.array(forces, dtype=float)
