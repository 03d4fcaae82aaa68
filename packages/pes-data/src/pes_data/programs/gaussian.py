"""Gaussian 09 and 16. Forces belong to the input orientation."""

import re

from pes_data.errors import InputError
from pes_data.programs.job import REAL, XYZ, Job, Match


def read_output(text: str) -> Job:
    job = Job("Gaussian", text)
    job.require(
        r"Normal termination[^\n]*\s*\Z|Normal termination(?![\s\S]*(SCF Done|Link1))",
        r"Convergence (failure|criterion not met)|Error termination",
    )
    if found := job.find(
        r"Counterpoise corrected|ONIOM: extrapolated|"
        r"^ *(CBS-\w+|G[234]\w*|W1\w*) ?\(0 K\)|MCSCF converged|CIS\(D\) Total"
    ):
        raise InputError(f"has {found[0].strip()!r}, and so no single energy for each geometry.")
    has_input = job.find("(Input|Z-Matrix) orientation:")
    if job.find(r"Forces \(Hartrees") and not has_input:
        raise InputError(
            "prints forces, but not the input orientation to which they belong. Run Gaussian "
            "with NoSymm or Geom=PrintInputOrient."
        )
    if state := job.find(r"Charge = *(-?\d+) Multiplicity = *(\d+)"):
        job.charge, job.multiplicity = map(int, state.groups())
    if bases := re.findall(r"Standard basis: (\S+)", job.text, re.I):
        job.basis = bases[-1]

    def geometry(match: Match) -> None:
        job.geometry(
            [row for row in job.rows(match, rf"\d+  (-?\d+)  (?:-?\d+  )?{XYZ}") if row[0] != "-1"],
            1.0,
        )

    def named(match: Match) -> None:
        job.energy(match[1], match[2])

    correlated = job.find(r"^ *#.*?(CCSD|QCISD|CCD|CISD)")
    return job.scan(
        {
            f"{'(Input|Z-Matrix)' if has_input else 'Standard'} orientation:": geometry,
            rf"SCF Done: +E\((?:RO|R|U)?(\S+)\) *= *{REAL}": named,
            rf"\bEU(MP[23]) *= *{REAL}": named,
            rf" (MP5) = *{REAL}": named,
            rf"\bU(MP4\(SDT?Q\))= *{REAL}": named,
            rf"^ *E2\(.+E\((\S+)\) *= *{REAL}": named,
            rf"amplitudes converged\. E\((?:Corr|CI)\)= *{REAL}": lambda m: job.energy(
                correlated[1] if correlated else "correlated", m[1]
            ),
            rf"^ *(CCSD\(T\)|QCISD\(T\))= *{REAL}": named,
            rf"Total Energy, E\((\S+)\) *= *{REAL}": lambda m: job.energy(
                f"{m[1]} on {job.steps[-1].method}", m[2]
            ),
            r"Forces \(Hartrees/Bohr\)": lambda m: job.gradient(
                job.rows(m, rf"\d+  \d+  {XYZ}"), +1
            ),
        }
    )
