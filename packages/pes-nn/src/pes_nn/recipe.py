"""How a network is trained."""

import math
from dataclasses import dataclass

from pes_data import InputError
from pes_data.errors import require_positive

_DEFAULT_MINUTES = 10.0
_MOST_EPOCHS = 2000
_CHOICES = {
    "schedule": ("linear", "plateau", "two-stage"),
    "optimiser": ("soap", "amsgrad"),
    "loss": ("mae", "huber", "mse"),
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Training ends after `epochs` or `max_minutes`, whichever comes first; with neither, after ten
    minutes. Energy errors count divided by the root of the number of atoms."""

    epochs: int | None = None
    max_minutes: float | None = None
    batch: int | None = None  # frames; by default 75 atoms, and more for more data or time
    learning_rate: float | None = None
    schedule: str = "linear"
    optimiser: str = "soap"
    loss: str | None = None  # by default huber for one molecule, and otherwise mae
    energy_weight: float = 1.0
    force_weight: float = 1.0
    dipole_weight: float = 0.5
    pair_weight: float = 0.5  # of the differences between two frames of one system
    patience: int = 50  # validations without improvement, before stopping early
    averaging: float = 0.99

    def __post_init__(self) -> None:
        names = ("epochs", "max_minutes", "batch", "learning_rate", "patience")
        require_positive(**{name: getattr(self, name) for name in names})
        weights = (self.energy_weight, self.force_weight, self.dipole_weight, self.pair_weight)
        if (
            not all(0 <= w < math.inf for w in weights)
            or not any(weights[:2])
            or not 0 <= self.averaging < 1
        ):
            raise InputError(
                "Loss weights must be 0 or more and not all 0, and averaging from 0 to below 1."
            )
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices and (name, self.loss) != ("loss", None):
                raise InputError(
                    f"The {name} is {' or '.join(choices)}, not {getattr(self, name)!r}."
                )

    @property
    def minutes(self) -> float:
        """The limit on the time."""
        return self.max_minutes or (math.inf if self.epochs else _DEFAULT_MINUTES)

    def share_done(self, epochs: float, seconds: float) -> float:
        return max(epochs / (self.epochs or _MOST_EPOCHS), seconds / (60 * self.minutes))
