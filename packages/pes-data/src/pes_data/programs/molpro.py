"""Molpro. Of F12a and F12b, the one in its closing summary is taken, and named."""

import re

from pes_data.programs.job import REAL, XYZ, Job, Match
from pes_data.units import BOHR


def read_output(text: str) -> Job:
    job = Job("Molpro", text)
    job.require(
        "Molpro calculation terminated|Variable memory released",
        r"^ *\? *(error|no convergence).*|No convergence.*|GLOBAL ERROR",
    )
    nuclei, electrons = (
        job.find(r"NUCLEAR CHARGE: +(\d+)"),
        job.find(r"NUMBER OF ELECTRONS: +(\d+)\+ +(\d+)-"),
    )
    if nuclei and electrons:
        up, down = map(int, electrons.groups())
        job.charge, job.multiplicity = int(nuclei[1]) - up - down, 1 + abs(up - down)

    def geometry(match: Match) -> None:
        job.geometry(job.rows(match, rf"\d+  ([a-z]+)\S*  \d+\.\d+  {XYZ}"), BOHR)

    def named(method: str, match: Match) -> str:
        variants = re.findall("F12([abc])", job.text[max(0, match.start() - 3000) : match.start()])
        method = re.sub("^(R?HF-|[RU](?=HF|KS))", "", method)
        return method + variants[-1] if variants and method.upper().endswith("F12") else method

    def summary(match: Match) -> None:
        job.basis = match[2]
        if not float(match[3]):  # The last program, such as POP, had no energy.
            return
        same = job.find(rf"^ *!(\S+) .*energy:? +{re.escape(match[3])}")
        job.energy(named(same[1], same) if same else match[1], match[3])
        for step in job.steps:
            step.method = match[1] if step.method == "KS" else step.method

    job.scan(
        {
            r"^ *ATOMIC COORDINATES *$": geometry,
            r"Current geometry \(xyz format, in Angstro": lambda m: job.geometry(
                job.rows(m, rf"([a-z]+)\S*  {XYZ}"), 1.0
            ),
            rf"^ *!(\S+) +(?:STATE +1\.\d+ +|total +)?energy:? +{REAL}": lambda m: job.energy(
                named(m[1], m), m[2]
            ),
            rf"^ *([^\s/]+)/([^\s/]+?)(?://\S+)? +energy= *{REAL}": summary,
            r"GRADIENT FOR STATE +1\.|^ *Numerical gradient for": lambda m: job.gradient(
                job.rows(m, rf"\d+  {XYZ}")
            ),
        }
    )
    # An optimisation's steps are only in its log, and its last energy only in a table.
    if end := job.find(rf"^ *\d+ +{REAL} +{REAL}.*\n *END OF GEOMETRY OPTIMIZATION"):
        method, job.steps = job.steps[0].method, job.steps[1:][-1:]
        if job.steps and job.steps[0].energy is None:
            job.energy(method, end[2])
    return job
