"""Forces on a free molecule neither push nor turn it."""

import numpy as np

from pes_data.dataset import Dataset
from pes_data.errors import InputError
from pes_data.geometry import centred

_IMBALANCE = 0.15  # of the root sum of squares of the terms
_NOISE = 0.1  # eV/Å


def check_balance(data: Dataset) -> None:
    """Refuse forces that would push or turn a free molecule."""
    for rows, part in data.in_blocks():
        if part.molecule.n_atoms < 2 or not part.has_forces.any():
            continue
        arms, forces = centred(part.positions, np.ones(part.molecule.n_atoms)), part.forces
        sizes = np.sqrt(np.vecdot(forces, forces))
        sums = {
            "force": (
                forces.sum(axis=1),
                sizes,
                "Some atoms may have been fixed or left out, or the columns are not forces.",
            ),
            "torque": (
                np.cross(arms, forces).sum(axis=1),
                sizes * np.sqrt(np.vecdot(arms, arms)),
                "The forces may belong to another orientation or atom order.",
            ),
        }
        for name, (total, terms, cause) in sums.items():
            net = np.linalg.norm(total, axis=1)
            if (wrong := net > _IMBALANCE * np.linalg.norm(terms, axis=1) + _NOISE).any():
                frame = np.argmax(wrong)
                raise InputError(
                    f"frame {rows[frame]} has a net {name} of {net[frame]:.3g} "
                    f"eV{'/Å' * (name == 'force')}. {cause}"
                )
