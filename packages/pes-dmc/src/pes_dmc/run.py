"""From a surface and a geometry to a vibrational state."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pes_core import (
    ConvergenceError,
    OutsideDataError,
    Progress,
    StationaryPoint,
    Surface,
    find_minimum,
)
from pes_core.progress import silent
from pes_data import FloatArray, PesError
from pes_data.atomic import require_writable
from pes_data.units import HBAR, WAVENUMBER
from pes_dmc.node import Node
from pes_dmc.settings import Settings, check_settings, choose_settings, time_step_bias, transient
from pes_dmc.statistics import blocked_error, drifts, marginal_truncation
from pes_dmc.walk import Walk
from pes_dmc.wavefunction import Wavefunction

MAX_OUTSIDE = 0.05  # of |ψ|²
_CHECKED, _QUENCHED = 4000, 6
_EXTENSIONS = (1, 2, 4)


@dataclass(frozen=True)
class State:
    """A vibrational state. Energies are in eV."""

    energy: float  # on the surface's own scale
    statistical_error: float
    time_step_bias: float  # estimated size; the energy is low by it
    population_bias: float  # estimated size; the energy is high by it
    minimum: StationaryPoint  # the lowest that the walkers lead to
    settings: Settings
    equilibration_steps: int
    outside_share: float  # of |ψ|², outside the surface's data
    trace: FloatArray  # (steps,), the growth estimate of the energy
    populations: FloatArray  # (steps,), the effective number of walkers before branching
    wavefunction: Wavefunction

    @property
    def zero_point_energy(self) -> float:
        """The energy above the minimum."""
        return self.energy - self.minimum.energy

    @property
    def error(self) -> float:
        """One standard deviation, with both biases added in quadrature."""
        return math.hypot(self.statistical_error, self.time_step_bias, self.population_bias)


def diffuse(
    surface: Surface,
    start: FloatArray,
    *,
    walkers: int | None = None,
    steps: int | None = None,
    dt: float | None = None,
    weighting: str = "discrete",
    descendant_steps: int | None = None,
    node: Node | None = None,
    seed: int = 0,
    checkpoint: str | Path | None = None,
    progress: Progress = silent,
) -> State:
    """Run diffusion Monte Carlo from the minimum nearest `start` (n_atoms, 3).

    With a `node`, the state is the lowest that vanishes there, on the minimum's side of it.
    `dt` is in fs. Settings left as None are chosen from the harmonic frequencies. An existing
    `checkpoint` is resumed, with the result of the uninterrupted run; one of another surface,
    starting well or settings is refused. Raises `HoleError` or `OutsideDataError`
    with the geometries at fault, or `ConvergenceError`.
    """
    check_settings(surface.molecule, walkers, steps, dt, weighting, descendant_steps)
    minimum = find_minimum(surface, start, progress=progress)
    settings = choose_settings(minimum.modes, walkers, steps, dt, weighting, descendant_steps, seed)
    walk = Walk(surface, minimum, settings, node)
    path = None if checkpoint is None else Path(checkpoint)
    if path:
        require_writable(path)
        if path.exists():
            walk.restore(path)
    for factor in _EXTENSIONS if steps is None else (1,):
        length = factor * settings.steps
        if length < len(walk.energies):
            continue
        walk.run_to(length, path, progress)
        trace = np.array(walk.energies)
        if (discard := _equilibration(trace, minimum, settings.dt)) is not None:
            break
    else:
        raise ConvergenceError(
            f"The energy has not settled in {len(walk.energies):,} steps. Give more --steps."
        )

    error = blocked_error(trace[discard:])
    wavefunction = walk.genealogy.wavefunction(walk.ensemble, discard)
    rng = np.random.default_rng(seed)
    excites = node and not np.array_equal(node.start(minimum.modes), minimum.positions)
    outside_share = _outside_share(surface, wavefunction, rng)
    return State(
        energy=float(trace[discard:].mean()),
        statistical_error=error,
        # One quantum in a mode triples that mode's bias.
        time_step_bias=time_step_bias(minimum.modes, settings.dt) * (3 if excites else 1),
        # To first order in 1/walkers, the time integral of the trace's autocovariance.
        population_bias=error**2 * (length - discard) * settings.dt / (2 * HBAR),
        minimum=_lowest_minimum(surface, minimum, wavefunction, rng),
        settings=replace(settings, steps=length),
        equilibration_steps=discard,
        outside_share=outside_share,
        trace=trace,
        populations=np.array(walk.populations),
        wavefunction=wavefunction,
    )


def excitation(ground: State, excited: State) -> tuple[float, float]:
    """Return the gap between two runs of equal settings and its error; their biases largely
    cancel."""
    biases = (
        excited.time_step_bias - ground.time_step_bias,
        excited.population_bias - ground.population_bias,
    )
    error = math.hypot(ground.statistical_error, excited.statistical_error, *biases)
    return excited.energy - ground.energy, error


def _equilibration(trace: FloatArray, minimum: StationaryPoint, dt: float) -> int | None:
    """Return the steps to discard, or None if half of them would not be enough."""
    n = len(trace)
    cuts = np.linspace(n / 50, n / 2, 100).astype(int)
    left = transient(minimum.modes, cuts * dt, n * dt)
    enough = cuts[left < 0.1 * blocked_error(trace[n // 2 :])]
    if not enough.size:
        return None
    # Anharmonic motion relaxes more slowly than the harmonic model says.
    discard = min(max(2 * int(enough[0]), marginal_truncation(trace)), n // 2)
    return next((cut for cut in (discard, n // 2) if not drifts(trace[cut:])), None)


def _outside_share(surface: Surface, wavefunction: Wavefunction, rng: np.random.Generator) -> float:
    sample = wavefunction.positions[wavefunction.draw(_CHECKED, rng)]
    outside = surface.outside(sample)
    if outside.mean() > MAX_OUTSIDE:
        raise OutsideDataError(
            f"{outside.mean():.0%} of the wavefunction lies outside the data that the surface was "
            "fitted to. Label these geometries and refit.",
            surface.molecule,
            rng.permutation(np.unique(sample[outside], axis=0))[:500],
        )
    return float(outside.mean())


def _lowest_minimum(
    surface: Surface, minimum: StationaryPoint, wavefunction: Wavefunction, rng: np.random.Generator
) -> StationaryPoint:
    """Walkers may have moved to a deeper well, from which the energy must then be measured."""
    for index in wavefunction.draw(_QUENCHED, rng):
        try:
            found = find_minimum(surface, wavefunction.positions[index])
        except PesError:
            continue  # One walker's failed descent says nothing about the wells.
        if found.energy < minimum.energy - 0.01 * WAVENUMBER:
            minimum = found
    return minimum
