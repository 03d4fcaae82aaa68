"""Checks of a fit against its level of theory, on the frames that a command visits."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pes_cli.console import caution, note

if TYPE_CHECKING:
    from pes_core import Potential
    from pes_core.spot_check import SpotCheck

__all__ = ["Check", "advise", "check_keys", "level_to_check"]


Check = Annotated[
    str,
    Option(
        metavar="SURFACE",
        help="Compare some frames with this level, or none. auto: a fit's own, if that is xTB.",
    ),
]
_WORTH_A_WORD = 0.3  # eV


def level_to_check(check: str, potential: "Potential") -> "Potential | None":
    """Say so if a fit will go unchecked."""
    from pes_core import load
    from pes_reference import Xtb

    if check.lower() not in ("auto", "none"):
        return load(check)
    if not potential.is_fitted:
        return None
    if check.lower() == "none":
        note("The fit is not checked against its level of theory.")
        return None
    of_labels = str(potential.describe().get("level") or "")
    if (level := Xtb.of_level(of_labels)) is None:
        named = f" ({of_labels})" if of_labels and of_labels != potential.level else ""
        caution(f"The fit is not checked against its level of theory{named}. Pass --check SURFACE.")
    return level


def check_keys(check: "SpotCheck | None") -> dict[str, Any]:
    if check is None:
        return {}
    return {"force_mae_ev_per_a": check.force_mae, "energy_error_range_ev": check.energy_range}


def advise(error: float, remedy: str) -> None:
    """`error` is the largest that a check found in an energy difference, in eV."""
    if error > _WORTH_A_WORD:
        caution(f"On these frames the surface is wrong by up to {error:.1f} eV. {remedy}")
