"""The user's own modules that a `python:` surface imports, at any depth."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from importlib.util import resolve_name
from pathlib import Path


def own_modules(name: str) -> dict[str, Path]:
    """Return the files of module `name` and of those it imports that are not installed libraries.

    The text is read, not run, so imports within functions count too.
    """
    files: dict[str, Path] = {}
    waiting = set(_with_parents(name))
    seen: set[str] = set()
    while waiting:
        seen.add(module := waiting.pop())
        spec = _spec(module)
        if spec is None or not spec.has_location or not Path(spec.origin or "").is_file():
            continue
        path = Path(spec.origin or "")
        if _is_library(module, path) and module != name:
            continue
        files[module] = path
        if path.suffix == ".py":
            waiting |= set(_imported(path, spec.parent or "")) - seen
    return files


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def _spec(name: str) -> ModuleSpec | None:
    """Find a module without importing its parents, as `importlib.util.find_spec` would."""
    if spec := getattr(sys.modules.get(name), "__spec__", None):
        return spec if isinstance(spec, ModuleSpec) else None
    parent, _, last = name.rpartition(".")
    if not parent:
        return PathFinder.find_spec(name)
    folders = getattr(_spec(parent), "submodule_search_locations", None)
    if folders is None:
        return None
    try:
        return PathFinder.find_spec(name, list(folders))
    except KeyError:  # a folder without __init__.py, whose parent is not imported yet
        return PathFinder.find_spec(last, list(folders))


def _imported(path: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return  # Importing it will say so, if that ever happens.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _with_parents(alias.name)
        elif isinstance(node, ast.ImportFrom):
            try:
                base = resolve_name("." * node.level + (node.module or ""), package)
            except ImportError:
                continue
            for alias in node.names:
                yield from _with_parents(f"{base}.{alias.name}")


def _is_library(name: str, path: Path) -> bool:
    top = name.partition(".")[0]
    # In a clone, the toolkit's members lie outside the folders of installed packages.
    if top.startswith("pes_") and any(distributions(name=top)):
        return True
    return any(path.resolve().is_relative_to(folder) for folder in _library_folders())


@cache
def _library_folders() -> list[Path]:
    standard = [sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders = [*standard, *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]
