"""ORCA's .engrad and Turbomole's gradient file. xtb writes both.

They name neither charge nor level, which come from the files beside them.
"""

import re
from collections.abc import Callable
from pathlib import Path

from pes_data.errors import InputError
from pes_data.programs import orca, turbomole, xtb
from pes_data.programs.job import DUMMY, SAME_ENERGY, Job
from pes_data.programs.level import Level
from pes_data.programs.siblings import logs_beside
from pes_data.programs.text import REAL, find_all
from pes_data.programs.turbomole_control import Control
from pes_data.units import BOHR

_CYCLE = rf"cycle *= *\d+ +(.*?) *energy *= *{REAL}.*\n((?:(?! *cycle| *\$).+\n)+)"


def read_engrad(text: str, path: Path | None) -> Job:
    fields = re.sub("#.*", "", text).split()
    count = int(fields[0]) if fields and fields[0].isdecimal() and len(fields[0]) < 7 else 0
    if not count or len(fields) != 2 + 7 * count:
        raise InputError(
            "does not hold a count, an energy, and a gradient and position for each atom."
        )
    gradient = [fields[i : i + 3] for i in range(2, 2 + 3 * count, 3)]
    centres = [fields[i : i + 4] for i in range(2 + 3 * count, len(fields), 4)]
    job = Job("engrad")
    job.geometry([(DUMMY if row[0] == "0" else row[0], *row[1:]) for row in centres], BOHR)
    job.energy(Level("engrad"), fields[1])
    job.gradient(gradient)
    if job.steps and not _complete(job, path, "o   r   c   a", orca.read_output):
        xtb.complete(job, path)
    return job


def read_gradient(text: str, path: Path | None) -> Job:
    job = Job("Turbomole")
    job.require_success(text, r"\$end", r"\*{6}")
    control = Control(path)
    levels: dict[str, Level] = {}
    for cycle in find_all(_CYCLE, text):
        label = cycle[1]
        lines = [line.split() for line in cycle[3].splitlines()]
        centres = [(DUMMY if row[3] == "q" else row[3], *row[:3]) for row in lines if len(row) > 3]
        if label not in levels:
            levels[label] = Level("Turbomole", label) if label == "uff" else control.level(label)
        job.geometry(centres, BOHR, is_new=True)
        job.energy(levels[label], cycle[2])
        job.gradient(lines[len(centres) :])
    if not job.steps or job.fault:
        return job
    if _complete(job, path, ": turbomole", turbomole.read_output):
        return job
    if control.groups:
        state = control.state(job.steps[-1].numbers)
        for step in job.steps:
            step.state = state
        job.set_masses(control.masses(len(job.steps[-1].centres)))
    else:
        xtb.complete(job, path)
    return job


def _complete(
    job: Job, path: Path | None, signature: str, parse: Callable[[str, Path | None], Job]
) -> bool:
    """Take state, masses and level from an output beside `path` that has the last energy too."""
    last = job.steps[-1]
    for other_path, text in logs_beside(path, signature):
        try:
            other = parse(text, other_path)
        except InputError:
            continue
        for twin in other.labelled_steps:
            assert twin.energy is not None and last.energy is not None
            if abs(twin.energy - last.energy) < SAME_ENERGY and twin.numbers == last.numbers:
                own_level = last.level
                for step in job.steps:
                    step.state = twin.state
                    step.masses = twin.masses if step.numbers == twin.numbers else None
                    step.level = twin.level if step.level == own_level else step.level
                if other.fault:
                    job.refuse(f"belongs to {other_path.name}: {other.fault}")
                return True
    return False
