"""Trajectories as Parquet, with what defines the run in the file's metadata."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars

from pes_data import InputError
from pes_data.atomic import atomic_path
from pes_qct.analysis import Collisions

KIND, FORMAT_VERSION = "trajectories", 1
_KEY = "pes"
_MAY_DIFFER = ("seed", "b_max", "dt", "max_time")


def write_collisions(path: str | Path, collisions: Collisions) -> None:
    about = json.dumps({"kind": KIND, "format_version": FORMAT_VERSION, **collisions.about})
    with atomic_path(path) as temporary:
        collisions.table.write_parquet(temporary, metadata={_KEY: about})


def read_collisions(path: str | Path) -> Collisions:
    try:
        with Path(path).open("rb") as file:  # a name could be taken for a pattern or an address
            about = json.loads(polars.read_parquet_metadata(file)[_KEY])
            file.seek(0)
            table = polars.read_parquet(file)
        kind, version = about.pop("kind"), about.pop("format_version")
    except (polars.exceptions.PolarsError, KeyError, ValueError, OSError) as error:
        raise InputError(f"{path}: is not a file of trajectories ({error}).") from error
    if kind != KIND or version > FORMAT_VERSION:
        raise InputError(f"{path}: is from a newer release. Upgrade the toolkit.")
    return Collisions(table, about)


def differences(a: dict[str, Any], b: dict[str, Any], ignored: Sequence[str] = ()) -> list[str]:
    """Name what differs between two runs' descriptions."""
    a, b = (
        json.loads(
            json.dumps(x["conditions"] | {k: x[k] for k in ("level", "molecule", "reactants")})
        )
        for x in (a, b)
    )
    return [key.replace("_", " ") for key in a if key not in ignored and a[key] != b.get(key)]


def merge(runs: Sequence[Collisions]) -> Collisions:
    """Pool runs of the same collision with different seeds."""
    first = runs[0]
    for run in runs[1:]:
        if changed := differences(first.about, run.about, _MAY_DIFFER):
            raise InputError(f"These runs differ in {' and '.join(changed)}, so they cannot merge.")
    table = polars.concat([run.table for run in runs])
    if table.select("seed", "trajectory").is_duplicated().any():
        raise InputError("These runs share a --seed, so their trajectories are not independent.")
    return Collisions(table, first.about, first.strays)
