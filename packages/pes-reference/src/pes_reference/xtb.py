"""GFN2-xTB and GFN1-xTB through tblite."""

from importlib.metadata import version
from importlib.util import find_spec

from pes_core import EvaluationError, Potential, Surface
from pes_core.loading import not_installed
from pes_data import FloatArray, InputError, Molecule
from pes_data.errors import require_positive
from pes_data.units import BOHR, HARTREE
from pes_reference.single_points import Labels, SinglePoints, require_dielectric

_HEAVIEST = 86
_DAMPINGS = (0.4, 0.1)  # tblite's default, then a gentler one; neither changes the surface


class Xtb(Potential):
    """`xtb` or `xtb:gfn1`, with `epsilon` for generalised-Born solvent and tblite's `accuracy`."""

    is_built_in = True

    def __init__(
        self, method: str = "gfn2", *, epsilon: float | None = None, accuracy: float = 1e-3
    ) -> None:
        if method.lower() not in ("gfn1", "gfn2"):
            raise InputError(f"Unknown xTB method {method!r}. Use xtb:gfn2 or xtb:gfn1.")
        require_positive(accuracy=accuracy)
        require_dielectric(epsilon)
        if find_spec("tblite") is None:
            raise InputError(not_installed("xtb", "pes-reference[xtb]"))
        self.method, self.epsilon, self.accuracy = f"{method.upper()}-xTB", epsilon, accuracy

    @property
    def name(self) -> str:
        solvent = "" if self.epsilon is None else f",epsilon={self.epsilon!r}"
        return f"xtb:{self.method[:4].lower()},accuracy={self.accuracy!r}{solvent}"

    @property
    def level(self) -> str:
        solvent = "" if self.epsilon is None else f", epsilon {self.epsilon!r}"
        release = ".".join(version("tblite").split(".")[:2])
        return f"{self.method} (tblite {release}, accuracy {self.accuracy!r}{solvent})"

    def surface(self, molecule: Molecule, reference: FloatArray | None = None) -> Surface:
        if molecule.numbers.max() > _HEAVIEST:
            raise InputError(f"xTB covers the elements up to radon, so not {molecule.formula}.")
        return _XtbSurface(molecule, self)


class _XtbSurface(SinglePoints):
    has_dipole = True

    def __init__(self, molecule: Molecule, method: Xtb) -> None:
        super().__init__(molecule)
        self._method = method

    def _single_point(self, positions: FloatArray, with_forces: bool) -> Labels:
        from tblite.exceptions import TBLiteRuntimeError
        from tblite.interface import Calculator

        molecule, method = self.molecule, self._method
        # Every geometry starts from scratch, so that no result depends on the one before it.
        for damping in _DAMPINGS:
            try:
                calculator = Calculator(
                    method.method,
                    molecule.numbers,
                    positions / BOHR,
                    charge=molecule.charge,
                    uhf=molecule.multiplicity - 1,
                    logger=lambda message: None,
                )
                calculator.set("verbosity", 0)
                calculator.set("accuracy", method.accuracy)
                calculator.set("mixer-damping", damping)
                if method.epsilon is not None:
                    calculator.add("gbe-solvation", method.epsilon, "p16")
                result = calculator.singlepoint()
            except TBLiteRuntimeError as error:
                failure = error
                continue
            return (
                float(result["energy"]) * HARTREE,
                result["gradient"] * (-HARTREE / BOHR),
                result["dipole"] * BOHR,
            )
        raise EvaluationError(f"xTB failed: {str(failure).rstrip('.')}.")
