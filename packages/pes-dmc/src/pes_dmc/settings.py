"""Default settings, and what the harmonic model says about their biases."""

import math
from dataclasses import dataclass

import numpy as np

from pes_core import NormalModes
from pes_data import FloatArray, InputError, Molecule
from pes_data.errors import require_positive
from pes_data.units import ATOMIC_TIME, HBAR, WAVENUMBER
from pes_dmc.branching import RULES

MAX_COORDINATES = 50_000_000  # walkers × 3 × atoms
MAX_STEPS = 50_000_000
MIN_WALKERS, MIN_STEPS = 20, 50
_DURATION = 40_000 * ATOMIC_TIME
_WALKERS = 10_000
_SOFTEST = 30 * WAVENUMBER


@dataclass(frozen=True)
class Settings:
    walkers: int
    steps: int
    dt: float  # fs
    weighting: str
    descendant_steps: int
    seed: int


def check_settings(
    molecule: Molecule,
    walkers: int | None,
    steps: int | None,
    dt: float | None,
    weighting: str,
    descendant_steps: int | None,
) -> None:
    """Refuse what is wrong whatever the surface. None stands for a setting yet to be chosen."""
    require_positive(walkers=walkers, steps=steps, dt=dt, descendant_steps=descendant_steps)
    if weighting not in RULES:
        raise InputError(f"Unknown weighting {weighting!r}. Use {' or '.join(RULES)}.")
    most_walkers = MAX_COORDINATES // (3 * molecule.n_atoms)
    if walkers and not MIN_WALKERS <= walkers <= most_walkers:
        raise InputError(f"Use {MIN_WALKERS} to {most_walkers:,} walkers, not {walkers:,}.")
    if steps and not MIN_STEPS <= steps <= MAX_STEPS:
        raise InputError(f"Use {MIN_STEPS} to {MAX_STEPS:,} steps, not {steps:,}.")
    if steps and descendant_steps and descendant_steps > steps // 4:
        raise InputError("Descendants can be counted over at most a quarter of the steps.")


def choose_settings(
    modes: NormalModes,
    walkers: int | None,
    steps: int | None,
    dt: float | None,
    weighting: str,
    descendant_steps: int | None,
    seed: int,
) -> Settings:
    """Fill in what is None, so that each bias is about a quarter of the statistical error."""
    check_settings(modes.molecule, walkers, steps, dt, weighting, descendant_steps)
    omega = _angular_frequencies(modes)
    duration = steps * dt if steps and dt else max(_DURATION, 15 / omega.min())
    walkers = walkers or max(_WALKERS, 1000 * math.ceil(4 * omega.sum() * duration / 1000))
    if dt is None:
        # The statistical error is near 0.7 ħ √(Σω / (walkers × duration)); the bias, ħ dt² Σω³/48.
        room = 0.25 * 0.7 * math.sqrt(omega.sum() / walkers) * 48 / np.sum(omega**3)
        dt = (room / math.sqrt(steps)) ** 0.4 if steps else (room / math.sqrt(duration)) ** 0.5
        # Rounded, so that rounding in the Hessian cannot change a resumed run.
        dt = float(f"{min(dt, 0.3 / omega.max()) / ATOMIC_TIME:.2g}") * ATOMIC_TIME
    if dt * omega.max() > 1:
        raise InputError(
            f"A time step of {dt / ATOMIC_TIME:.3g} atomic units ({dt:.3g} fs) cannot resolve the "
            f"fastest vibration. Use at most {0.3 / omega.max() / ATOMIC_TIME:.0f} atomic units."
        )
    steps = steps or 100 * math.ceil(duration / dt / 100)
    # Longer counting removes more bias from soft modes, but leaves fewer ancestors.
    memory = max(5 / omega.mean(), 1.5 / max(omega.min(), 200 * WAVENUMBER / HBAR))
    descendant_steps = descendant_steps or min(math.ceil(memory / dt), steps // 8)
    check_settings(modes.molecule, walkers, steps, dt, weighting, descendant_steps)
    return Settings(walkers, steps, dt, weighting, descendant_steps, seed)


def time_step_bias(modes: NormalModes, dt: float) -> float:
    """Return by how much (eV) a finite step lowers the harmonic zero-point energy."""
    omega = _angular_frequencies(modes)
    return float(HBAR * np.sum(omega / 2 - np.arcsinh(omega * dt / 2) / dt))


def transient(modes: NormalModes, start: FloatArray, end: float) -> FloatArray:
    """Return by how much (eV) the harmonic energy, averaged from each `start` to `end` (fs), is
    still low for walkers released from the minimum: E(t) = Σ ħω tanh(ωt) / 2."""
    omega = _angular_frequencies(modes)
    left = np.log1p(np.exp(-2 * omega * start[:, None])) - np.log1p(np.exp(-2 * omega * end))
    return HBAR / 2 * left.sum(axis=1) / (end - start)


def _angular_frequencies(modes: NormalModes) -> FloatArray:
    return np.maximum(modes.quanta, _SOFTEST) / HBAR
