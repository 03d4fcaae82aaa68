"""Molecular dynamics of replicas in one batch, free or steered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pes_core.doubt import Doubt
from pes_core.drawing import require_count
from pes_core.dynamics import (
    MAX_STEPS,
    PhasePoint,
    Thermostat,
    kinetic_energy,
    require_no_runaway,
    thermal_velocities,
    trajectory,
)
from pes_core.fragments import BROKEN_BOND, bonded, stretches
from pes_core.modes import one_geometry
from pes_core.progress import Progress, silent
from pes_core.restraint import Restrained, transfer_coordinate
from pes_core.surface import Surface
from pes_data import BoolArray, Dataset, FloatArray, InputError, Molecule
from pes_data.errors import require_positive
from pes_data.units import BOLTZMANN

__all__ = ["Dynamics", "Replicas", "Steering", "run_dynamics"]


HELD = 200.0  # fs with q > 0, for a transfer to count


@dataclass(frozen=True, kw_only=True)
class Dynamics:
    """Times are in fs. A friction (1/fs) of 0 is NVE, from velocities at `temperature`."""

    time: float = 10_000.0
    dt: float = 0.5
    temperature: float = 310.0
    friction: float = 0.002
    replicas: int = 1
    interval: float = 20.0  # between stored frames
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(
            time=self.time,
            dt=self.dt,
            temperature=self.temperature,
            replicas=self.replicas,
            interval=self.interval,
            friction=self.friction or None,
        )
        if not 1 <= self.time / self.dt <= MAX_STEPS / self.replicas:
            raise InputError(
                f"A run has at least one step, and at most {MAX_STEPS:,} over all replicas."
            )


@dataclass(frozen=True)
class Steering:
    """The restraint moves from the first q to `target` (Å; for all, or each replica) in the share
    `ramp` of the run. With no stiffness (eV/Å²), q is only watched."""

    atoms: Sequence[int]  # donor, hydrogen, acceptor
    stiffness: float = 0.0
    target: FloatArray | float = 1.0
    ramp: float = 0.7


@dataclass(frozen=True)
class Replicas:
    molecule: Molecule
    settings: Dynamics
    times: FloatArray  # (frames,)
    positions: FloatArray  # (frames, replicas, n_atoms, 3)
    potential: FloatArray  # (frames, replicas), with any restraint
    kinetic: FloatArray
    doubt: Doubt  # of the stored frames
    coordinate: FloatArray  # (steps, replicas), q if steered
    is_intact: BoolArray  # (replicas,): at the end, only the moving hydrogen has changed partners

    @property
    def temperature(self) -> float:
        """In K, from the kinetic energy over the second half of the run."""
        late = self.kinetic[len(self.times) // 2 :]
        return float(late.mean() / (1.5 * self.molecule.n_atoms * BOLTZMANN))

    @property
    def energy_range(self) -> float:
        """The widest range of a replica's total energy, in eV."""
        return float(np.ptp(self.potential + self.kinetic, axis=0).max())

    @property
    def outside(self) -> BoolArray:
        return self.doubt.is_outside

    @property
    def doubtful_share(self) -> float:
        return float(self.doubt.is_doubtful.mean())

    @property
    def outside_share(self) -> float:
        return float(self.outside.mean())

    @property
    def transfers(self) -> int:
        """The number of replicas in which the hydrogen moved over and no other bond broke."""
        return int(np.sum(np.isfinite(self.transfer_times()) & self.is_intact))

    def transfer_times(self) -> FloatArray:
        """Return when q first turned positive to stay so for 200 fs; NaN if it never did."""
        held = math.ceil(HELD / self.settings.dt)
        counts = np.cumsum(
            np.vstack([np.zeros(self.settings.replicas), self.coordinate > 0]), axis=0
        )
        stays = np.vstack(
            [counts[held:] - counts[:-held] == held, np.zeros(self.settings.replicas, bool)]
        )
        return np.where(stays.any(axis=0), (stays.argmax(axis=0) + 1) * self.settings.dt, np.nan)

    def frames(self) -> Dataset:
        count = self.settings.replicas
        data = Dataset.from_arrays(self.molecule, np.concatenate(self.positions.swapaxes(0, 1)))
        return data.with_columns(
            trajectory=np.repeat(np.arange(count), len(self.times)),
            time_fs=np.tile(self.times, count),
        )


def run_dynamics(
    surface: Surface,
    start: FloatArray,
    settings: Dynamics,
    steering: Steering | None = None,
    progress: Progress = silent,
) -> Replicas:
    """Run the replicas from one geometry (n_atoms, 3), each with its own thermal velocities."""
    start = one_geometry(surface, start)
    molecule = surface.molecule
    rng = np.random.default_rng(settings.seed)
    steps = round(settings.time / settings.dt)
    stride = max(1, round(settings.interval / settings.dt))
    require_count((steps // stride + 2) * settings.replicas, start)
    surface.require_inside(start, "The starting geometry")
    moved = surface
    if steering:
        require_positive(ramp=steering.ramp)
        moved = restrained = Restrained(surface, steering.atoms, steering.stiffness)
        restrained.centres = first = transfer_coordinate(start, steering.atoms)
    heat = np.full(settings.replicas, settings.temperature)
    velocities = thermal_velocities(molecule, heat, rng)
    state = PhasePoint.on(moved, np.tile(start, (len(heat), 1, 1)), velocities)
    thermostat = Thermostat(heat, settings.friction, rng) if settings.friction else None
    states = trajectory(moved, state, settings.dt, thermostat)
    # Ten times the thermal energy, with room for an unrelaxed start and a reaction's heat.
    runaway = 5 * start.size * BOLTZMANN * settings.temperature + 0.3 * len(start) + 3.0
    stored = [(0.0, state.positions, state.energies, kinetic_energy(molecule, velocities))]
    coordinate = np.empty((steps if steering else 0, len(heat)))
    for step in range(1, steps + 1):
        if steering:
            share = min(1.0, step / (steering.ramp * steps))
            restrained.centres = first + (steering.target - first) * share
        state = next(states)
        require_no_runaway(surface, state, runaway, step * settings.dt, earlier=stored[-1][1])
        if steering:
            coordinate[step - 1] = transfer_coordinate(state.positions, steering.atoms)
        if step % stride == 0 or step == steps:
            kinetic = kinetic_energy(molecule, state.velocities)
            stored.append((step * settings.dt, state.positions, state.energies, kinetic))
            progress("Running dynamics", step, steps)
    times, positions, potential, kinetic = map(np.array, zip(*stored))
    is_apart = stretches(molecule, positions[-1]) > BROKEN_BOND
    broken = bonded(molecule, start) & is_apart
    if steering:
        hydrogen = steering.atoms[1]
        # A hydrogen that flies off may have q > 0 too.
        is_far = np.delete(is_apart[:, hydrogen], hydrogen, axis=1)
        broken[:, hydrogen] = broken[:, :, hydrogen] = is_far.all(axis=1, keepdims=True)
    doubt = surface.doubt(positions)
    doubt.warn_if_often_outside(f"of the trajectory of {molecule.formula}")
    doubt.warn_if_common(f"of the trajectory of {molecule.formula}")
    is_intact = np.count_nonzero(broken, axis=(1, 2)) == 0
    return Replicas(
        molecule, settings, times, positions, potential, kinetic, doubt, coordinate, is_intact
    )
