"""CFOUR. Its gradient is ordered by symmetry, and is put back into the order of the input."""

import re

import numpy as np

from pes_data.errors import InputError
from pes_data.programs.job import REAL, XYZ, Job, Match
from pes_data.units import BOHR
from pes_data.xyz_syntax import number

_ENERGIES = {
    "SCF": r"E\(SCF\) *=",
    "MP2": r"Total (?:MP2|MBPT\(2\)) energy *[=:]",
    "CCSD": r"(?:The total energy is|Total CCSD energy:?|^ *CCSD energy)",
    "CCSD(T)": r"(?:E\(CCSD\(T\)\) *=|CCSD\(T\) energy:?)",
}


def read_output(text: str) -> Job:
    job = Job("CFOUR", text)
    job.require(
        "The final electronic energy is|This computation required",
        r"failed to converge|did not converge|finished with status +[1-9]\d*",
    )
    options = dict(
        re.findall(
            r"^ *(CALCLEVEL|BASIS|CHARGE|MULTIPLICI?TY) +I\w+ +(\S+)", job.text.upper(), re.M
        )
    )
    method = {"HF": "SCF", "MBPT(2)": "MP2"}.get(level := options.get("CALCLEVEL", ""), level)
    job.basis, job.charge = options.get("BASIS", ""), int(number(options.get("CHARGE", "0")))
    job.multiplicity = int(number(options.get("MULTIPLICTY") or options.get("MULTIPLICITY", "0")))
    placed: list[float] = []

    def geometry(match: Match) -> None:
        job.geometry([row for row in job.rows(match, rf"\S+  (\d+)  {XYZ}") if row[0] != "0"], BOHR)

    def by_symmetry(match: Match) -> None:
        rows = job.rows(match, rf"\d+  (?:[a-z]+ *# *\d+ +\d* *)?[xyz]  {REAL}")
        placed[:] = [number(row[0]) * BOHR for row in rows]

    def gradient(match: Match) -> None:
        rows = re.findall(rf"^ *[a-z]+ *# *\d+(?: +\d+)? +{XYZ}", match[1], re.I | re.M)
        if not placed:
            _require_input_order(job, match[1])
            job.gradient(rows)
            return
        gaps = np.linalg.norm(
            job.steps[-1].positions[:, None] - np.reshape(placed, (-1, 3)), axis=2
        )
        if len(placed) != 3 * len(rows) or gaps.min(axis=1, initial=1).max() > 1e-4:
            raise InputError("the atoms of its gradient cannot be matched with its geometry.")
        job.gradient([rows[i] for i in gaps.argmin(axis=1)])

    own = (
        {rf"{_ENERGIES[method]} *{REAL}": lambda m: job.energy(method, m[1])}
        if method in _ENERGIES
        else {}
    )
    if job.find("EXCITE +I\\w+ +(?!NONE)\\w"):
        own = {}  # Those lines are then of the ground state.
        method = f"EOM-{method}"
    return job.scan(
        {
            r"Z-matrix +Atomic +Coordinates \(in bohr\)": geometry,
            r"Total number of coordinates:": by_symmetry,
            **own,
            rf"The final electronic energy is +{REAL}": lambda m: job.energy(method, m[1]),
            r"^ *Molecular gradient *\n([\s\S]*?)Molecular gradient norm": gradient,
        }
    )


def _require_input_order(job: Job, table: str) -> None:
    """Without PRINT=1, the order is known only if equivalent atoms are consecutive pairs."""
    labels, step = (
        re.findall(r"^ *([a-z]+) *# *\d+ +(\d*) +[-\d]+\.", table, re.I | re.M),
        job.steps[-1],
    )
    sizes = np.abs(step.positions)
    if tuple(name.capitalize() for name, _ in labels) != step.molecule.symbols or any(
        copy not in ("", "1") and (copy != "2" or np.abs(sizes[i] - sizes[i - 1]).max() > 1e-5)
        for i, (_, copy) in enumerate(labels)
    ):
        raise InputError(
            "its gradient is ordered by symmetry. Run CFOUR with SYMMETRY=OFF or PRINT=1."
        )
