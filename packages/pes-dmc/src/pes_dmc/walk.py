"""A run in progress, and its checkpoint."""

import time
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np

from pes_core import HoleError, Identity, Progress, StationaryPoint, Surface
from pes_core.identity import Probed, same_energies
from pes_data import BoolArray, FloatArray, InputError
from pes_data.container import Record, open_record, package_versions, write_record
from pes_data.units import WAVENUMBER
from pes_dmc.ensemble import Ensemble
from pes_dmc.node import Node
from pes_dmc.settings import Settings
from pes_dmc.wavefunction import Genealogy, Snapshot

KIND, FORMAT_VERSION = "dmc-checkpoint", 1
CHECKPOINT_SECONDS = 30.0
_MAX_RETURNED = 200
_WITNESSES = 16  # walkers whose energies are computed again on resuming
_WALKER_ARRAYS = ("positions", "energies", "weights")


def hole_floor(minimum: StationaryPoint) -> float:
    """Return the energy (eV) below which a geometry is in a hole."""
    return minimum.energy - min(300 * WAVENUMBER, minimum.modes.zero_point_energy / 20)


def in_hole(energies: FloatArray, floor: float) -> BoolArray:
    return ~np.isfinite(energies) | (energies < floor)


class Walk:
    def __init__(
        self, surface: Surface, minimum: StationaryPoint, settings: Settings, node: Node | None
    ) -> None:
        self.settings, self._minimum, self._node = settings, minimum, node
        self.ensemble = Ensemble(
            surface,
            node.start(minimum.modes) if node else minimum.positions,
            settings.walkers,
            settings.dt,
            settings.weighting,
            (settings.seed, 1) if node else settings.seed,  # independent of the ground state's run
            node=node,
        )
        self.genealogy = Genealogy(settings.steps, settings.descendant_steps)
        self.energies: list[float] = []  # one per step
        self.populations: list[float] = []

    def run_to(self, steps: int, checkpoint: Path | None, progress: Progress) -> None:
        ensemble, floor, saved = self.ensemble, hole_floor(self._minimum), time.monotonic()
        for step in range(len(self.energies) + 1, steps + 1):
            ensemble.move()
            if not floor <= ensemble.energies.min() <= ensemble.energies.max() < np.inf:
                raise self._hole(step, in_hole(ensemble.energies, floor))
            energy, slots, parents = ensemble.branch()
            self.genealogy.follow(step, ensemble, slots, parents)
            self.energies.append(energy)
            self.populations.append(ensemble.effective_size)
            if checkpoint and (step == steps or time.monotonic() - saved >= CHECKPOINT_SECONDS):
                self.save(checkpoint)
                saved = time.monotonic()
            progress("Diffusing", step, steps)

    def _hole(self, step: int, fallen: BoolArray) -> HoleError:
        depth = (self._minimum.energy - self.ensemble.energies[fallen].min()) / WAVENUMBER
        what = (
            f"lie up to {depth:,.0f} cm⁻¹ below the minimum"
            if depth > 0
            else "have no finite energy"
        )
        return HoleError(
            f"The surface has a hole: at step {step}, {fallen.sum()} walker(s) {what}. Label these "
            "geometries and refit; or, if they belong to a real, lower minimum, start from there.",
            self.ensemble.surface.molecule,
            self.ensemble.positions[fallen][:_MAX_RETURNED],
        )

    @cached_property
    def _identity(self) -> Identity:
        surface = self.ensemble.surface
        facts = {
            **asdict(self.settings),
            "molecule": surface.molecule.to_dict(),
            "node": self._node and self._node.name,
        }
        start = self._minimum.positions
        return Identity(facts, surfaces={"surface": Probed.near(surface, start)}, wells=[start])

    def save(self, path: Path) -> None:
        snapshots = self.genealogy.snapshots
        meta = {
            "run": self._identity.record,
            "random_state": self.ensemble.rng.bit_generator.state,
            "snapshot_steps": [snapshot.step for snapshot in snapshots],
            "versions": package_versions("pes-core", "pes-dmc"),
        }
        arrays = {name: getattr(self.ensemble, name) for name in _WALKER_ARRAYS}
        arrays |= {"trace": np.array(self.energies), "populations": np.array(self.populations)}
        for i, snapshot in enumerate(snapshots):
            arrays |= {
                f"{n}_{i}": getattr(snapshot, n) for n in ("positions", "ancestors", "weights")
            }
        write_record(path, Record(KIND, FORMAT_VERSION, meta, arrays))

    def _differences(self, record: Record) -> list[str]:
        """Name what differs between this run, before its first step, and a checkpoint."""
        stored, ensemble = record.meta["run"], self.ensemble
        if changed := self._identity.differences(stored):
            return changed
        is_costly = ensemble.surface.is_costly
        walkers = record.arrays["positions"].reshape(ensemble.positions.shape)[:_WITNESSES]
        energies = record.arrays["energies"][:_WITNESSES]
        if not same_energies(ensemble.surface.energy(walkers), energies, is_costly):
            return ["surface"]
        if not Identity.is_complete(stored):
            # Such a checkpoint does not say where it began, but its first step shows it.
            ensemble.move()
            if not same_energies(ensemble.branch()[0], record.arrays["trace"][0], is_costly):
                return ["starting geometry"]
        return []

    def restore(self, path: Path) -> None:
        ensemble = self.ensemble
        with open_record(path) as record:
            record.require(KIND, FORMAT_VERSION)
            arrays = record.arrays
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("some numbers are not finite")
            if arrays["trace"].shape != arrays["populations"].shape:
                raise ValueError("the trace is incomplete")
            if changed := self._differences(record):
                raise InputError(
                    f"is from a run with another {' and '.join(changed)}. Restore that, or name a "
                    "new checkpoint."
                )
            for name in _WALKER_ARRAYS:
                getattr(ensemble, name)[:] = arrays[name].reshape(getattr(ensemble, name).shape)
            ensemble.rng.bit_generator.state = record.meta["random_state"]
            self.energies, self.populations = (
                arrays["trace"].tolist(),
                arrays["populations"].tolist(),
            )
            self.genealogy.snapshots = [
                Snapshot(
                    step, arrays[f"positions_{i}"], arrays[f"ancestors_{i}"], arrays[f"weights_{i}"]
                )
                for i, step in enumerate(record.meta["snapshot_steps"])
            ]
