"""Psi4."""

import re

from pes_data.errors import InputError
from pes_data.programs.job import REAL, XYZ, Job, Match
from pes_data.units import BOHR


def read_output(text: str) -> Job:
    job = Job("Psi4", text)
    job.require(
        "Psi4 exiting successfully",
        r"Could not converge.*|did not converge.*|Failed to converge.*|Psi4 encountered an error",
    )
    if found := job.find(r"CBS Results|N-Body: |SAPT Results|\bGh\("):
        raise InputError(f"has {found[0].strip()!r}, and so no single energy for each geometry.")
    if bases := re.findall(r"Name: (\S+)\s+Role: ORBITAL\s+Keyword: BASIS", job.text, re.I):
        job.basis = bases[-1]
    functional = job.find(r"Composite Functional: (\S+)")

    def geometry(match: Match) -> None:
        job.charge, job.multiplicity = int(match[2]), int(match[3])
        job.geometry(
            job.rows(match, rf"([a-z]+)\S*  {XYZ}"), BOHR if match[1].lower() == "bohr" else 1.0
        )

    def named(match: Match) -> None:
        job.energy(match[1], match[2])

    job.scan(
        {
            r"Geometry \(in (Angstrom|Bohr)\), charge = (-?\d+), multiplicity = (\d+)": geometry,
            rf"@\S+ Final Energy: +{REAL}": lambda m: job.energy(
                functional[1] if functional else "HF", m[1]
            ),
            rf"^ *\* (?!SCS|SOS)(\S+) total energy *[=:]? +{REAL}": named,
            rf"^ *(?!S[CO]S|SCF|REF)((?:DF-)?(?:O?MP|O?L?CC)\S+) "
            rf"Total Energy \(a\.u\.\) *: +{REAL}": named,
            rf"=> (DF-MP2) Energies <=(?:.*\n){{1,9}}? *Total Energy += +{REAL}": named,
            rf"@Final (double-hybrid) DFT total energy += +{REAL}": lambda m: job.energy(
                functional[1] if functional else m[1], m[2]
            ),
            r"^ *-Total gradient:": lambda m: job.gradient(job.rows(m, rf"\d+  {XYZ}")),
        }
    )
    if job.find("finite.differences? of energies|Computing gradient from energies"):
        for step in job.steps:
            step.forces = None  # It is printed after the last displaced geometry, not its own.
    return job
