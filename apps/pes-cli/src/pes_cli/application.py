"""Wiring for typer: shared groups of options, and errors as one message."""

import atexit
import dataclasses
import gc
import inspect
import itertools
import math
import signal
import sys
import warnings
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import typer

from pes_cli.console import caution

__all__ = ["command", "new_app", "run"]


REFUSED = 2


def new_app(description: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # importing rich would double the time to show help
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def command(app: typer.Typer, name: str, function: Callable[..., None]) -> None:
    """Register `function`. A parameter annotated with a dataclass stands for all its fields."""
    flat = _flat_parameters(function)

    @wraps(function)
    def flattened(**values: Any) -> None:
        for key, value in values.items():
            _require_number(key, value)
        _called(function, values)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    flattened.__signature__ = signature  # type: ignore[attr-defined]
    flattened.__annotations__ = {p.name: p.annotation for p in flat}
    app.command(name, no_args_is_help=True)(flattened)


def _flat_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    flat = []
    for parameter in inspect.signature(function).parameters.values():
        flat += _flat_parameters(parameter.annotation) if _is_group(parameter) else [parameter]
    return flat


def _called(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    """Call `function`, with each of its groups put together from the flat `values`."""
    arguments = {
        name: _called(parameter.annotation, values) if _is_group(parameter) else values[name]
        for name, parameter in inspect.signature(function).parameters.items()
    }
    return function(**arguments)


def _is_group(parameter: inspect.Parameter) -> bool:
    return dataclasses.is_dataclass(parameter.annotation)


def as_arguments(*groups: Any) -> list[str]:
    """Return the words of a command line that would give these groups of options."""
    words = []
    for group in groups:
        for field in dataclasses.fields(group):
            value = getattr(group, field.name)
            if value == field.default:
                continue
            if isinstance(value, bool):
                words.append(_flag(field.name if value else f"no_{field.name}"))
                continue
            for item in value if isinstance(value, list) else [value]:
                words += [_flag(field.name), str(item)]
    return words


def _require_number(name: str, value: Any) -> None:
    """Python reads "nan" as a number, which then passes every test of a range."""
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, float) and math.isnan(item) for item in items):
        raise typer.BadParameter("nan is not a number.", param_hint=_flag(name))


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def run(app: typer.Typer) -> None:
    # Batch systems end a job with SIGTERM; tidy up as for Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Searching SciPy's and Numba's objects for cycles, as they load and again at exit, would take
    # a quarter of a short command's time.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    warnings.showwarning = partial(_show_warning, warnings.showwarning)
    try:
        app()
    except Exception as error:
        from pes_data import PesError

        if not isinstance(error, PesError | OSError | MemoryError):
            raise
        print(f"Error: {error}{_advice(error)}{_hand_back(error)}", file=sys.stderr)
        sys.exit(REFUSED)


def _show_warning(as_usual: Callable[..., None], message: Warning | str, *rest: Any) -> None:
    from pes_core import DoubtWarning

    if isinstance(message, DoubtWarning):
        caution(str(message))
    else:
        as_usual(message, *rest)


def _advice(error: Exception) -> str:
    """Say how a command takes what a library has asked for."""
    from pes_core.errors import PathOnlyError
    from pes_data.errors import OutlierError, UnstatedError

    if isinstance(error, PathOnlyError):
        return " Run pes-react again with --collision-energy, which goes on to one."
    if isinstance(error, UnstatedError):
        return " Pass --charge or --multiplicity, or write charge= or multiplicity= in the comment."
    if isinstance(error, OutlierError):
        return "\nMend them, or pass --outliers drop to leave them out or --outliers keep."
    return " There is not enough memory for this input." if isinstance(error, MemoryError) else ""


def _hand_back(error: Exception) -> str:
    """Write the geometries that an error carries to a new file, and say where."""
    from pes_core.errors import GeometryError, HoleError
    from pes_data import PesError, write

    if not isinstance(error, GeometryError):
        return ""
    stem = "holes" if isinstance(error, HoleError) else "outside"
    names = (Path(f"{stem}{f'-{n}' if n > 1 else ''}.extxyz") for n in itertools.count(1))
    path = next(name for name in names if not name.exists())
    try:
        write(path, error.geometries)
    except (PesError, OSError) as failure:
        return f" The geometries could not be saved: {failure}"
    return f" The geometries are in {path}."
