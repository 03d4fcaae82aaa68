"""ORCA's output, and the .engrad file that ORCA and xtb write."""

import re

from pes_data.errors import InputError
from pes_data.programs.job import REAL, XYZ, Job, Match
from pes_data.units import BOHR

_NOT_OF_THE_LEVEL = (
    r"(\w*opt\w*|engrad|numgrad|\w*freq|sp|pal\d+|\w*print\w*|\w*scf|\w*conv|"
    r"\w*file|bohrs|angs|moread|noautostart|keep\w*|\w*pop|usesym)"
)


def read_output(text: str) -> Job:
    job = Job("ORCA", text)
    job.require(
        "ORCA TERMINATED NORMALLY",
        r"SCF NOT CONVERGED|not fully converged|Wavefunction not converged|error termination",
    )
    if job.find(r"\$new_job|%compound"):
        raise InputError("holds several ORCA jobs, whose levels may differ. Run one in each file.")
    words = " ".join(re.findall(r"^\| *\d+> *!([^#\n]*)", job.text, re.M)).lower().split()
    method = " ".join(sorted({word for word in words if not re.fullmatch(_NOT_OF_THE_LEVEL, word)}))
    if root := job.find(r"DE\(CIS\) *=.*\((Root) +(\d+)"):
        method += f", excited state {root[2]}"
    if state := job.find(r"Total Charge +Charge +\.+ +(-?\d+)\s+Multiplicity +Mult +\.+ +(\d+)"):
        job.charge, job.multiplicity = map(int, state.groups())
    return job.scan(
        {
            r"^CARTESIAN COORDINATES \(ANGSTROEM\)": lambda m: job.geometry(
                job.rows(m, rf"([a-z0-9]\S*)  {XYZ}"), 1.0
            ),
            rf"^FINAL SINGLE POINT ENERGY +{REAL}": lambda m: job.energy(method, m[1]),
            r"^(CARTESIAN GRADIENT( \(NUMERICAL\))?|"
            r"The cartesian numerical gradient:) *$": lambda m: job.gradient(
                job.rows(m, rf"\d+  \w+ *:  {XYZ}")
            ),
            # MP2's gradient comes before its energy.
            r"^The final MP2 gradient": lambda m: _mp2_gradient(job, m, method),
        }
    )


def _mp2_gradient(job: Job, match: Match, method: str) -> None:
    rest = job.text[match.end() :].partition("CARTESIAN COORDINATES (ANGSTROEM)")[0]
    if energy := re.search(rf"FINAL SINGLE POINT ENERGY +{REAL}", rest):
        job.energy(method, energy[1])
    job.gradient(job.rows(match, rf"\d+:  {XYZ}"))


def read_engrad(text: str) -> Job:
    job = Job("engrad", text)
    fields = re.sub("#.*", "", text).split()
    count = int(fields[0]) if fields and fields[0].isdecimal() and len(fields[0]) < 7 else 0
    if not count or len(fields) != 2 + 7 * count:
        raise InputError(
            "does not hold a count, an energy, and a gradient and position for each atom."
        )
    job.geometry([fields[i : i + 4] for i in range(2 + 3 * count, len(fields), 4)], BOHR)
    job.energy("", fields[1])
    job.gradient([fields[i : i + 3] for i in range(2, 2 + 3 * count, 3)])
    return job
