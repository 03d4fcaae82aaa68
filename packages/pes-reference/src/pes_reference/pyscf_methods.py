"""Hartree-Fock, DFT, MP2, CCSD and CCSD(T) through PySCF."""

import io
import re
import warnings
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

from pes_core import EvaluationError, Potential, Surface
from pes_core.loading import not_installed
from pes_data import FloatArray, InputError, Molecule
from pes_data.units import BOHR, HARTREE
from pes_reference.single_points import Labels, SinglePoints, require_dielectric

_CORRELATED = ("mp2", "ccsd", "ccsd(t)")
_FUNCTIONALS = {"bmk": "HYB_MGGA_X_BMK,GGA_C_BMK"}
# A basis that looks like a path would be read as a file, and such files can hold code.
_METHOD, _BASIS = r"[a-z0-9()_+*-]+", r"[a-z0-9()_+*,-]+"


class Pyscf(Potential):
    """`pyscf:METHOD/BASIS`, where METHOD is hf, mp2, ccsd, ccsd(t) or a functional.

    Open shells are unrestricted. `epsilon` adds a COSMO solvent to HF and DFT. `density_fit`
    defaults to true for DFT only. `forces=false` gives energies alone.
    """

    is_built_in = True

    def __init__(
        self,
        theory: str = "",
        *,
        epsilon: float | None = None,
        frozen_core: bool = True,
        density_fit: bool | None = None,
        grid: int = 3,
        forces: bool = True,
    ) -> None:
        match = re.fullmatch(f"({_METHOD})/({_BASIS})", theory.replace(" ", "").lower())
        if not match:
            raise InputError("Write pyscf:METHOD/BASIS, such as pyscf:mp2/cc-pvdz.")
        if find_spec("pyscf") is None:
            raise InputError(not_installed("pyscf", "pes-reference[pyscf]"))
        require_dielectric(epsilon)
        self.method, self.basis = match.groups()
        self.is_dft = self.method not in ("hf", *_CORRELATED)
        if self.method in _CORRELATED and (epsilon or density_fit):
            raise InputError("A solvent and density fitting go with HF and DFT only.")
        if not 0 <= grid <= 9:
            raise InputError(f"PySCF's grids run from 0 to 9, not {grid}.")
        self.epsilon, self.frozen_core, self.grid, self.forces = epsilon, frozen_core, grid, forces
        self.density_fit = self.is_dft if density_fit is None else density_fit

    @property
    def name(self) -> str:
        options = {
            "frozen_core": self.frozen_core if self.method in _CORRELATED else None,
            "density_fit": self.density_fit or (False if self.is_dft else None),
            "grid": self.grid if self.is_dft else None,
            "epsilon": self.epsilon,
            "forces": None if self.forces else False,
        }
        given = (f"{key}={value}".lower() for key, value in options.items() if value is not None)
        return ",".join([f"pyscf:{self.method}/{self.basis}", *given])

    @property
    def level(self) -> str:
        return f"{self.name} (PySCF {'.'.join(version('pyscf').split('.')[:2])})"

    def surface(self, molecule: Molecule, reference: FloatArray | None = None) -> Surface:
        return _PyscfSurface(molecule, self)


class _PyscfSurface(SinglePoints):
    hessian_step = 5e-3

    def __init__(self, molecule: Molecule, theory: Pyscf) -> None:
        super().__init__(molecule)
        self._theory, self.has_forces = theory, theory.forces
        self.has_dipole = theory.method not in _CORRELATED
        try:  # so that a wrong name is refused before any worker starts
            with warnings.catch_warnings(action="ignore"):
                field = self._mean_field(np.outer(np.arange(molecule.n_atoms), [0, 0, 2.0]))
                if theory.is_dft:
                    field.do_nlc()
                    field.get_dispersion()
        except (RuntimeError, KeyError, ValueError, ImportError) as error:
            raise InputError(f"PySCF cannot set up {theory.name}: {error}") from error

    def _mean_field(self, positions: FloatArray) -> Any:
        from pyscf import dft, gto, scf

        molecule, theory = self.molecule, self._theory
        heavy = {s for s, z in zip(molecule.symbols, molecule.numbers) if z > 36}
        has_cores = re.search("def2|-pp|lanl", theory.basis)
        mol = gto.M(
            atom=list(zip(molecule.symbols, (positions / BOHR).tolist())),
            unit="bohr",
            basis=theory.basis,
            ecp={
                symbol: theory.basis
                for symbol in (heavy if "def2" in theory.basis else set(molecule.symbols))
                if has_cores and gto.basis.load_ecp(theory.basis, symbol)
            },
            charge=molecule.charge,
            spin=molecule.multiplicity - 1,
            verbose=0,
        )
        is_open = molecule.multiplicity > 1
        if theory.is_dft:
            field = (dft.UKS if is_open else dft.RKS)(mol)
            field.xc = _FUNCTIONALS.get(theory.method, theory.method)
            field.grids.level = theory.grid
        else:
            field = (scf.UHF if is_open else scf.RHF)(mol)
        field = field.density_fit() if theory.density_fit else field
        if theory.epsilon is not None:
            field = field.PCM()
            field.with_solvent.method, field.with_solvent.eps = "COSMO", theory.epsilon
        return field.set(conv_tol=1e-10, conv_tol_grad=1e-6, max_cycle=100, chkfile=None)

    def _single_point(self, positions: FloatArray, with_forces: bool) -> Labels:
        from pyscf import lib

        try:
            field = self._converged_field(positions)
            if self._theory.method in _CORRELATED:
                # Its response solver remarks on residuals of 1e-9, whatever the verbosity.
                with lib.temporary_env(lib.StreamObject, stdout=io.StringIO()):
                    energy, gradient = self._correlated(field, with_forces)
            else:
                response = {"grid_response": True} if self._theory.is_dft else {}
                energy = field.e_tot
                gradient = field.Gradients().set(**response).kernel() if with_forces else None
        except (RuntimeError, np.linalg.LinAlgError, MemoryError) as error:
            raise EvaluationError(f"PySCF failed: {error}.") from error
        return (
            float(energy) * HARTREE,
            None if gradient is None else gradient * (-HARTREE / BOHR),
            field.dip_moment(unit="AU", verbose=0) * BOHR if self.has_dipole else None,
        )

    def _converged_field(self, positions: FloatArray) -> Any:
        # Every geometry starts from scratch, so that no result depends on the one before it.
        field = self._mean_field(positions).run()
        if not field.converged:
            field.kernel(field.newton().run().make_rdm1())
        if not field.converged:
            raise EvaluationError("The SCF did not converge.")
        return field

    def _correlated(self, field: Any, with_forces: bool) -> tuple[float, Any]:
        from pyscf import cc, mp

        if field.mol.nelectron == 1:
            return field.e_tot, field.Gradients().kernel() if with_forces else None
        theory = self._theory
        solver = (mp.MP2 if theory.method == "mp2" else cc.CCSD)(field)
        if theory.frozen_core:
            solver.set_frozen()
        solver.run(conv_tol=1e-9, conv_tol_normt=1e-7, max_cycle=100)
        if theory.method != "mp2" and not solver.converged:
            raise EvaluationError("The coupled-cluster equations did not converge.")
        if theory.method != "ccsd(t)":
            return solver.e_tot, solver.nuc_grad_method().kernel() if with_forces else None
        # The solver's own gradient is that of CCSD.
        triples = import_module(f"pyscf.grad.{'u' * (field.mol.spin > 0)}ccsd_t")
        energy = solver.e_tot + solver.ccsd_t()
        return energy, triples.Gradients(solver).kernel() if with_forces else None
