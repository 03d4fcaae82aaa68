"""ASE's trajectories and databases."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

from pes_data.dataset import Dataset
from pes_data.errors import InputError
from pes_data.read_options import ReadOptions
from pes_data.spellings import statements
from pes_data.xyz_reader import read_xyz


def read_ase(path: Path, options: ReadOptions) -> tuple[Dataset, set[str]]:
    """They pass through extxyz, so that keys, units and cells mean what they do there.

    The charge and spin that a calculator was set to are those of its labels.
    """
    import ase.db
    import ase.io
    from ase.io.trajectory import TrajectoryReader

    from pes_data.ase_atoms import has_isotopes

    text = io.StringIO()
    try:
        if path.suffix.lower() == ".traj":
            with closing(
                TrajectoryReader(path)
            ) as trajectory:  # which refuses the old pickled form
                images = list(trajectory)
            for atoms in images:
                atoms.info |= statements(atoms.calc.parameters) if atoms.calc else {}
        else:
            images = []
            for row in ase.db.connect(path, type="db", create_indices=False).select():
                images.append(row.toatoms())
                images[-1].info |= statements(row.data) | row.key_value_pairs
                images[-1].info |= statements(row.get("calculator_parameters") or {})
    except (sqlite3.Error, RuntimeError, AssertionError) as error:
        raise InputError(f"is not a file that ASE can read ({error}).") from error
    for atoms in images:
        atoms.set_constraint()  # ASE would write zeros for the forces on fixed atoms.
        if not has_isotopes(atoms):
            atoms.arrays.pop("masses", None)
    ase.io.write(text, images, format="extxyz")
    text.seek(0)
    return read_xyz(text, options)
