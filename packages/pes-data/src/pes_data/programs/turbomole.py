"""Turbomole's gradient file, and the output of its energy programs."""

from pes_data.programs.job import REAL, XYZ, Job, Match
from pes_data.units import BOHR


def read_gradient(text: str) -> Job:
    job = Job("Turbomole", text)
    job.require(r"\$end", r"\*{6}")

    def cycle(match: Match) -> None:
        rows = [line.split() for line in match[3].splitlines()]
        atoms = [[row[3], *row[:3]] for row in rows if len(row) > 3]
        job.geometry(atoms, BOHR, is_new=True)
        job.energy(match[1], match[2])
        job.gradient(rows[len(atoms) :])

    return job.scan(
        {rf"cycle *= *\d+ +(.*?) *energy *= *{REAL}.*\n((?:(?! *cycle| *\$).+\n)+)": cycle}
    )


def read_output(text: str) -> Job:
    job = Job("Turbomole", text)
    job.require("all done|ended normally", r"did not converge|ended abnormally")
    if charge := job.find(r"total charge *: *(-?\d+)"):
        job.charge = int(charge[1])

    def geometry(match: Match) -> None:
        job.geometry([(row[3], *row[:3]) for row in job.rows(match, rf"{XYZ}  ([a-z]+)")], BOHR)

    return job.scan(
        {
            r"^ *atomic coordinates +atom": geometry,
            rf"\| +total energy += +{REAL}": lambda m: job.energy("SCF", m[1]),
            rf"\* +Final (\S+) energy +: +{REAL}": lambda m: job.energy(m[1], m[2]),
        }
    )
