"""Finds potentials by name or file through entry points, so no backend is imported here."""

import inspect
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pes_core.potential import Potential
from pes_data import InputError
from pes_data.xyz_syntax import scalar

if TYPE_CHECKING:
    from pes_data.container import Record

NAMED = "pes.potentials"  # name -> class, called with the text after ":" and the options
MODELS = "pes.models"  # kind of file -> class with from_record

_PROVIDERS = {
    **dict.fromkeys(["xtb", "harmonic", "morse"], "pes-reference"),
    "pip": "pes-pip",
}


def backends(group: str) -> set[str]:
    """Return the names installed in the entry-point group `NAMED` or `MODELS`."""
    return set(entry_points(group=group).names)


def load(source: str | Path) -> Potential:
    """Return the potential in a model file, or the one named as `NAME[:ARGUMENT][,KEY=VALUE...]`.

    Examples: `model.h5`, `xtb`, `xtb,epsilon=10`, `python:my_module:my_surface`.
    """
    text = str(source)
    head, *options = (part.strip() for part in text.split(","))
    name, _, argument = head.partition(":")
    name = name.lower()
    if isinstance(source, str) and name in backends(NAMED):
        return _named(name, argument, options)
    if Path(text).is_file():
        from pes_data.container import open_record

        with open_record(text) as record:
            return from_record(record)
    if name in _PROVIDERS and name not in backends(MODELS):
        raise InputError(not_installed(name, _PROVIDERS[name]))
    names = ", ".join(sorted(backends(NAMED)))
    raise InputError(f"{text!r} is neither a model file nor a known surface ({names}).")


def from_record(record: "Record") -> Potential:
    """Rebuild a fitted model. The record's kind selects among installed backends only."""
    if record.kind in backends(MODELS):
        return entry_points(group=MODELS)[record.kind].load().from_record(record)
    if record.kind in _PROVIDERS:
        raise InputError(not_installed(record.kind, _PROVIDERS[record.kind]))
    raise InputError(f"holds a {record.kind!r}, which is not a model of any installed backend.")


def not_installed(what: str, package: str) -> str:
    """Say how to install a package. A bare name could fetch a stranger's package from an index."""
    return (
        f"{what} needs {package}, which is not installed. In a clone of the toolkit, run: "
        f'uv pip install "./packages/{package}"'
    )


def _named(name: str, argument: str, options: list[str]) -> Potential:
    factory = entry_points(group=NAMED)[name].load()
    parameters = inspect.signature(factory, eval_str=True).parameters
    known = {key: p for key, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
    keywords: dict[str, Any] = {}
    for option in options:
        key, equals, text = (part.strip() for part in option.partition("="))
        key = key.lower().replace("-", "_")
        if not equals or key not in known:
            raise InputError(
                f"{name} has no option {option!r}. Options are written KEY=VALUE; "
                f"it has: {', '.join(known) or 'none'}."
            )
        value, kind = scalar(text), known[key].annotation
        fits = [
            v for v in (value, float(value) if type(value) is int else text) if isinstance(v, kind)
        ]
        if not fits:
            raise InputError(f"{name}: {text!r} is not a valid value for {key}.")
        keywords[key] = fits[0]
    arguments = [argument] if argument else []
    try:
        inspect.signature(factory).bind(*arguments, **keywords)
    except TypeError as error:
        raise InputError(f"{name}: {error}.") from error
    return factory(*arguments, **keywords)
