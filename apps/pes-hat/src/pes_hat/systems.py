"""What the commands that run reactions share: their systems, and the level to check against."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from pes_peptide import Transfer

Systems = Annotated[
    Path, Argument(metavar="SYSTEMS", help="A folder of pes-hat, or a file of its frames.")
]
Chosen = Annotated[list[str] | None, Option("--system", help="Such as test3. Repeatable.")]
One = Annotated[str | None, Option("--system", help="Such as test3.  [default: the first]")]
Stiffness = Annotated[float, Option(help="Of the restraint on r(D-H) − r(H-A), in eV/Å².")]
REMEDY = "See pes-hat refine."


def read_systems(path: Path, names: list[str] | None, count: int) -> "dict[str, Transfer]":
    from pes_data import InputError, read
    from pes_peptide import Transfer, starting_frames

    found = starting_frames(read(path / "test.h5" if path.is_dir() else path, labels=False))
    if (unknown := [name for name in names or () if name not in found]) or not found:
        raise InputError(
            f"{path} has no system {unknown[0] if unknown else 'at its start'}; it has "
            f"{', '.join(list(found)[:8])}."
        )
    return {name: Transfer.of(found[name]) for name in names or list(found)[:count]}


def read_system(path: Path, name: str | None) -> "tuple[str, Transfer]":
    """Return the named system, or else the first."""
    return next(iter(read_systems(path, [name] if name else None, 1).items()))
