"""Which core potential a basis of PySCF needs, and whether it can do without one."""

import re
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pes_data import InputError

# PySCF keeps most core potentials in their basis's file. These families keep them elsewhere.
_KEPT_ELSEWHERE = {
    r"(ccecp(?:he|reg|28|36)?)(?:aug)?ccpv.z": r"\1",
    r"bfdv.z": "bfdpp",
    r"augccpv(.)zpp": r"ccpv\1zpp",
    r"ccpwcv(.)zpp": r"ccpv\1zpp",
    r"def2mtzvpp?": "def2tzvp",
    r"qavgvszps": "ecpqvszp",
}
_WITH_THEIR_OWN = r"(ma)?def2.*|ccpv.zpp|lanl.*|sbkjc|crenb[ls]|stuttgart.*"
# Stored labels of these names have always had their core potentials.
_NEVER_WITHOUT = r"(?!.*def2[-_]?m).*def2.*|.*lanl.*|cc[-_]?pv.z-pp"
# Valence bases whose core potentials PySCF lacks, or has in several versions.
_UNPAIRED = r".*gth.*|.*ppnr"
# The share of a bare nucleus's 1s energy that an all-electron basis reaches; STO-3G has over 0.97.
_LEAST_CORE_BINDING = 0.9


def changes_level(basis: str) -> bool:
    """Whether `level` must name the core potential, since labels without it may be stored."""
    return _core_potential_name(basis) is not None and not re.fullmatch(_NEVER_WITHOUT, basis)


@cache
def core_potential(basis: str, symbol: str) -> Any:
    """Return an element's core potential in PySCF's format, or None if the basis needs none."""
    from pyscf import gto

    if Path(basis).is_file() or Path(basis.removeprefix("unc")).is_file():
        raise InputError(f"PySCF would read the file {basis!r} in place of the basis. Rename it.")
    if re.fullmatch(_UNPAIRED, _plain(basis)):
        raise InputError(
            f"The basis {basis} needs a core potential that its name does not settle. Use an "
            "all-electron basis, or one such as def2-tzvp or ccecp-cc-pvtz."
        )
    with warnings.catch_warnings(action="ignore"):  # advice to install more packages
        try:
            functions = gto.format_basis({symbol: basis})[symbol]
        except (RuntimeError, KeyError, ValueError, OSError) as error:
            raise InputError(f"PySCF has no basis {basis} for {symbol}.") from error
        try:
            core = gto.basis.load_ecp(_core_potential_name(basis) or _plain(basis), symbol)
        except (RuntimeError, TypeError, OSError):  # how PySCF says that a basis has none
            core = None
    if not core and _core_binding(symbol, functions) < _LEAST_CORE_BINDING:
        raise InputError(
            f"The basis {basis} cannot describe the core of {symbol}, and PySCF has no core "
            "potential to go with it. Use another basis, such as def2-tzvp."
        )
    return core or None


def _plain(basis: str) -> str:
    """The key in PySCF's table, without the prefix that uncontracts a basis."""
    return re.sub("[-_]", "", basis.removeprefix("unc"))


def _core_potential_name(basis: str) -> str | None:
    for pattern, name in _KEPT_ELSEWHERE.items():
        if match := re.fullmatch(pattern, _plain(basis)):
            return match.expand(name)
    return _plain(basis) if re.fullmatch(_WITH_THEIR_OWN, _plain(basis)) else None


def _core_binding(symbol: str, functions: Any) -> float:
    """Return the energy of one electron on the nucleus, as a share of the exact -Z²/2."""
    from pyscf import gto, scf

    number = gto.charge(symbol)
    if number <= 2:  # no core
        return 1.0
    ion = gto.M(
        atom=[(symbol, (0, 0, 0))], basis={symbol: functions}, charge=number - 1, spin=1, verbose=0
    )
    orthonormal = scf.addons.canonical_orth_(ion.intor("int1e_ovlp"))
    energies = np.linalg.eigvalsh(orthonormal.T @ scf.hf.get_hcore(ion) @ orthonormal)
    return float(energies[0] / (-0.5 * number**2))
