"""What the user states about a file that is read."""

from dataclasses import dataclass
from typing import Any

from pes_data import units
from pes_data.errors import InputError
from pes_data.state import State


@dataclass(frozen=True)
class ReadOptions:
    """See `pes_data.read`."""

    energy_unit: str | None = None
    length_unit: str | None = None
    force_unit: str | None = None
    gradients: bool = False
    energy_key: str | None = None
    forces_key: str | None = None
    charge: int | None = None
    multiplicity: int | None = None
    labels: bool = True

    @property
    def state(self) -> State:
        return State(self.charge, self.multiplicity)


def stated_unit(quantity: str, option: str | None, keys: dict[str, Any]) -> float | None:
    """Return the unit that the user or the file states, and take it out of the file's `keys`."""
    lookup = getattr(units, f"{quantity}_unit")
    names = (f"{quantity}_unit", f"{quantity}_units")
    in_file = [keys.pop(key) for key in list(keys) if key.lower() in names]
    sizes = {lookup(str(name)) for name in (*in_file, option) if name is not None}
    if len(sizes) > 1:
        raise InputError(f"the file's {quantity} unit is {in_file[0]}, not {option or in_file[1]}.")
    return sizes.pop() if sizes else None
