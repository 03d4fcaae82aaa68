"""Where a study's expensive labels come from: a surface, a labelled pool, or the user."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pes_cli.options import DataOptions
from pes_cli.study import labeller
from pes_core import PermutationGroup, Progress, load
from pes_core.loading import NAMED, backends
from pes_data import Dataset, FloatArray, Frame, InputError, read, write
from pes_data.container import open_record
from pes_data.joining import join
from pes_data.npz import holds_model
from pes_data.state import State
from pes_reference.program import Program
from pes_sample import LabelStore
from pes_sample.lookup import find_among, in_order_of, nearest_to

_SHORTLIST = 1000


@dataclass
class Waiting(Exception):
    """The study stops until the user has labelled the frames in `path`."""

    path: Path
    frames: int


@dataclass(frozen=True)
class HighOptions:
    name: str  # a surface, a file of labelled frames, or manual
    source: DataOptions  # how to read files of labels
    results: Sequence[Path] = ()
    skip_missing: bool = False
    template: Path | None = None


class HighLevel(ABC):
    level: str
    has_forces = True
    permutations: PermutationGroup | None = None  # None for all among like atoms

    @abstractmethod
    def label(self, wanted: Dataset) -> Dataset:
        """Return the frames that have a result."""

    def connect(self, folder: Path, workers: Executor, progress: Progress) -> None:  # noqa: B027
        """Called once the study's folder is open."""

    def candidates(self, drawn: Dataset, known: FloatArray) -> Dataset:
        """Return what can be labelled in the region of `drawn`, other than the `known`
        geometries."""
        return drawn


def open_high_level(options: HighOptions, start: Frame) -> HighLevel:
    if options.name.lower() == "manual":
        return _Manual(options, start)
    if options.results or options.skip_missing or options.template:
        raise InputError("--results, --template and --skip-missing go with --high manual.")
    path = Path(options.name)
    if path.suffix.lower() in (".h5", ".hdf5") and path.is_file():
        with open_record(path) as record:
            is_pool = record.kind == "dataset"
    else:
        is_pool = (
            path.exists() and not holds_model(path) and options.name.lower() not in backends(NAMED)
        )
    return _Pool(path, options.source, start) if is_pool else _Computed(options.name, start)


def _as_wanted(wanted: Dataset, found: Dataset) -> Dataset:
    """Labels keep the positions at which they were computed, and take the request's columns."""
    return replace(found, molecules=wanted.molecules, columns=wanted.columns, atom_columns={})


class _Computed(HighLevel):
    def __init__(self, name: str, start: Frame) -> None:
        self._potential = load(name)
        self._surface = surface = self._potential.surface(start.molecule, start.positions)
        self.level, self.has_forces = self._potential.level, surface.has_forces
        self.permutations, self._reference = surface.permutations, start.positions

    def connect(self, folder: Path, workers: Executor, progress: Progress) -> None:
        store, reference = LabelStore(folder / "labels.jsonl"), self._reference
        # A fitted model is quicker to evaluate than to send.
        executor = None if self._potential.is_fitted and not self._surface.is_costly else workers
        self._label = labeller(self._potential, store, executor, progress, reference)

    def label(self, wanted: Dataset) -> Dataset:
        return self._label(wanted)

    def candidates(self, drawn: Dataset, known: FloatArray) -> Dataset:
        return drawn[~self._surface.outside(drawn.positions)]


class _Pool(HighLevel):
    def __init__(self, path: Path, source: DataOptions, start: Frame) -> None:
        data = source.read([path], need_energies=True)
        try:
            self._data = in_order_of(data, start.molecule, start.positions)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        self.level = f"{data.level or 'labelled'} pool {data.digest()[:12]}"
        self.has_forces = bool(data.has_forces.all())

    def label(self, wanted: Dataset) -> Dataset:
        return _as_wanted(wanted, self._data[find_among(wanted.positions, self._data.positions)])

    def candidates(self, drawn: Dataset, known: FloatArray) -> Dataset:
        left = self._data.positions[find_among(self._data.positions, known) < 0]
        near = left[nearest_to(left, drawn.positions, _SHORTLIST)] if len(left) else left
        return Dataset.from_arrays(drawn.molecule, near)


class _Manual(HighLevel):
    level = "manual"

    def __init__(self, options: HighOptions, start: Frame) -> None:
        self._molecule, self._skip_missing = start.molecule, options.skip_missing
        self._program = Program(str(options.template)) if options.template else None
        self._returned = [
            (p, options.source.read([p], need_energies=True)) for p in options.results
        ]

    def connect(self, folder: Path, workers: Executor, progress: Progress) -> None:
        """Check the returned frames against those asked for, and keep them."""
        self._folder, path = folder, folder / "results.h5"
        empty = Dataset.from_arrays(self._molecule, np.empty((0, self._molecule.n_atoms, 3)))
        kept = read(path) if path.exists() else empty
        requests = [read(file).positions for file in sorted(folder.glob("rounds/round-*.h5"))]
        asked = np.concatenate([empty.positions, *requests])
        for file, data in self._returned:
            if any(molecule.symbols != self._molecule.symbols for molecule in data.molecules):
                raise InputError(
                    f"{file}: must list the atoms as asked: {' '.join(self._molecule.symbols)}."
                )
            try:
                data.in_state(State(self._molecule.charge, self._molecule.multiplicity))
            except InputError as error:
                raise error.within(file) from error
            data = replace(
                data,
                molecules=(self._molecule,),
                molecule_index=0 * data.molecule_index,
                columns={},
                atom_columns={},
            )
            if (strangers := np.flatnonzero(find_among(data.positions, asked) < 0)).size:
                raise InputError(
                    f"{file}: frame {strangers[0]} is not one of the geometries asked for "
                    f"({strangers.size} of {len(data)} are not). They must be single points, "
                    "not optimised, with their atoms in the same order."
                )
            # A result given again replaces the earlier one, so that a mistake can be mended.
            others = kept[find_among(kept.positions, data.positions) < 0]
            kept = join([(path, others), (file, data)], "keep")
        if self._returned:
            write(path, kept)
        self._kept, self._n_asked = kept, len(requests)
        self.has_forces = not len(kept) or bool(kept.has_forces.any())

    def label(self, wanted: Dataset) -> Dataset:
        rows = find_among(wanted.positions, self._kept.positions)
        number = wanted[0].columns["round"]
        is_closed = number + 1 < self._n_asked or (self._skip_missing and rows.max() >= 0)
        if rows.min() < 0 and not is_closed:
            path = self._folder / f"wanted-{number:02d}.extxyz"
            write(path, replace(wanted[rows < 0], columns={}))
            for row in np.flatnonzero(rows < 0) if self._program else ():
                assert self._program is not None
                self._program.write_input(
                    path.with_suffix("") / f"{row:03d}", self._molecule, wanted[row].positions
                )
            raise Waiting(path, int(np.sum(rows < 0)))
        return _as_wanted(wanted[rows >= 0], self._kept[rows[rows >= 0]])
