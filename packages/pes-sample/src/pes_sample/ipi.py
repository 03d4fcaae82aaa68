"""A surface as a client of i-PI's socket."""

from typing import Any

import numpy as np

from pes_core import Surface
from pes_data import InputError

__all__ = ["serve_ipi"]


def serve_ipi(
    surface: Surface, host: str = "127.0.0.1", port: int = 31415, unix: str | None = None
) -> tuple[int, int]:
    """Answer until i-PI ends. Return how many geometries came, and how many were outside the data.

    The cell is ignored, so i-PI must not wrap the atoms: set pbc="False" on its ffsocket.
    """
    from ase import Atoms
    from ase.calculators.calculator import Calculator
    from ase.calculators.socketio import SocketClient

    counts = [0, 0]

    class Served(Calculator):
        implemented_properties = ["energy", "forces"]  # noqa: RUF012

        def calculate(self, atoms: Any = None, *arguments: Any, **keywords: Any) -> None:
            super().calculate(atoms)
            doubt = surface.doubt(atoms.positions)
            doubt.warn("A geometry from i-PI")
            energy, forces = surface.energy_and_forces(atoms.positions)
            self.results = {"energy": float(energy), "forces": forces}
            counts[0] += 1
            counts[1] += bool(doubt.is_outside)

    atoms = Atoms(
        surface.molecule.numbers, np.zeros((surface.molecule.n_atoms, 3)), calculator=Served()
    )
    try:
        client: Any = SocketClient(unixsocket=unix) if unix else SocketClient(host, port)
    except OSError as error:
        raise InputError(
            f"i-PI does not answer at {unix or f'{host}:{port}'}. Start it first. ({error})"
        ) from error
    client.protocol.recvposdata = _checked(client.protocol.recvposdata, len(atoms))
    client.run(atoms)
    return counts[0], counts[1]


def _checked(receive: Any, n_atoms: int) -> Any:
    def received() -> Any:
        *_, positions = data = receive()
        if len(positions) != n_atoms:
            raise InputError(f"i-PI sent {len(positions)} atoms, and the geometry has {n_atoms}.")
        return data

    return received
