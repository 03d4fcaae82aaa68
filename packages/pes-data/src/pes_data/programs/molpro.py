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
        same = job.find(rf"^ *!(\S+) .*energy:? +{re.escape(match[3])}")
        job.energy(named(same[1], same) if same else match[1], match[3])
        if job.steps[-1].method == "KS":
            job.steps[-1].method = match[1]

    job.scan(
        {
            r"^ *ATOMIC COORDINATES *$": geometry,
            rf"^ *!(\S+) +(?:STATE +1\.\d+ +|total +)?energy:? +{REAL}": lambda m: job.energy(
                named(m[1], m), m[2]
            ),
            rf"^ *([^\s/]+)/([^\s/]+?)(?://\S+)? +energy= *{REAL}": summary,
            r"GRADIENT FOR STATE +1\.|^ *Numerical gradient for": lambda m: job.gradient(
                job.rows(m, rf"\d+  {XYZ}")
            ),
        }
    )
    if job.find("END OF GEOMETRY OPTIMIZATION"):
        job.steps = job.steps[-1:]  # The steps between are only in its log.
    return job
