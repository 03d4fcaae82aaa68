"""`python:MODULE:NAME`: the user's own potential, surface or ASE calculator."""

import hashlib
import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ase.calculators.calculator import BaseCalculator

from pes_core.ase_bridge import AsePotential
from pes_core.potential import Potential
from pes_core.surface import Surface
from pes_data import FloatArray, InputError, Molecule


class PythonPotential(Potential):
    """NAME is a `Potential`, a `Surface` or an ASE calculator, or a class or function that makes
    one; it is passed the molecule if it needs an argument. MODULE may lie in the current folder.
    """

    def __init__(self, target: str = "") -> None:
        self._module_name, _, self._name = target.rpartition(":")
        if not self._module_name or not self._name:
            raise InputError("Write python:MODULE:NAME, such as python:my_surface:potential.")
        self._folder = str(Path.cwd())
        if not hasattr(self._module(), self._name):
            raise InputError(f"The module {self._module_name} has no {self._name!r}.")

    def _module(self) -> ModuleType:
        if self._folder not in sys.path:
            sys.path.append(self._folder)
        try:
            return importlib.import_module(self._module_name.removesuffix(".py"))
        except ImportError as error:
            raise InputError(f"Cannot import {self._module_name}: {error}.") from error

    @property
    def level(self) -> str:
        # Editing the module must not bring back labels stored before the edit.
        module = self._module()
        digest = hashlib.sha256(Path(module.__file__).read_bytes() if module.__file__ else b"")
        target = getattr(module, self._name)
        digest.update(target.level.encode() if isinstance(target, Potential) else b"")
        return f"python:{self._module_name}:{self._name} {digest.hexdigest()[:12]}"

    def surface(self, molecule: Molecule, reference: FloatArray | None = None) -> Surface:
        target: Any = getattr(self._module(), self._name)
        if callable(target) and not isinstance(target, Potential | Surface | BaseCalculator):
            needs_molecule = any(
                p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
                for p in inspect.signature(target).parameters.values()
            )
            target = target(molecule) if needs_molecule else target()
        if isinstance(target, BaseCalculator):
            target = AsePotential(target, self.level)
        if isinstance(target, Potential):
            return target.surface(molecule, reference)
        if not isinstance(target, Surface):
            raise InputError(
                f"{self._module_name}:{self._name} gives a {type(target).__name__}, not a "
                "Potential, a Surface or an ASE calculator."
            )
        if target.molecule != molecule:
            raise InputError(
                f"{self._module_name}:{self._name} is bound to {target.molecule}, whose atoms, "
                f"masses or state differ from this {molecule}. Name a function of the molecule."
            )
        return target
