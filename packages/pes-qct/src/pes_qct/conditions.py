"""What defines a run of collisions."""

import math
from dataclasses import dataclass

from pes_data import InputError
from pes_data.errors import require_positive

MAX_STEPS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """Energies are in eV, temperatures in K, lengths in Å and times in fs. None is automatic.

    `temperature` makes translation, and by default rotation and vibration, thermal.
    """

    collision_energy: float | None = None
    temperature: float | None = None
    rotation: float | None = None
    vibration: float | None = None
    state: tuple[int, int] | None = None  # (v, j) of every diatomic reactant
    quanta: tuple[tuple[int, int], ...] = ()  # (mode, n), counting the modes of the polyatomic ones
    separation: float | None = None  # between the centres of mass at the start
    b_max: float | None = None
    dt: float | None = None
    max_time: float = 5000.0  # beyond the time of approach
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.collision_energy is None) == (self.temperature is None):
            raise InputError("Give either --collision-energy or --temperature.")
        names = ("collision_energy", "temperature", "separation", "b_max", "dt", "max_time")
        require_positive(**{name: getattr(self, name) for name in names})
        numbers = (
            self.rotation or 0,
            self.vibration or 0,
            *(self.state or ()),
            *sum(self.quanta, ()),
        )
        if not all(0 <= number < math.inf for number in numbers):
            raise InputError("Temperatures and quantum numbers must be 0 or more.")
        if self.dt and self.max_time / self.dt > MAX_STEPS:
            raise InputError(f"A trajectory may take at most {MAX_STEPS:,} steps.")

    def heat(self, motion: str) -> float:
        """Return the temperature of `rotation` or `vibration`."""
        own = getattr(self, motion)
        return (self.temperature or 0.0) if own is None else own
