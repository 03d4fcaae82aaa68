"""From one minimum to tunnelling levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from pes_core import PermutationGroup, Progress, StationaryPoint, Surface, find_minimum, find_saddle
from pes_core.progress import silent
from pes_data import FloatArray, InputError, PesError
from pes_data.errors import require_positive
from pes_instanton.hessians import node_beads
from pes_instanton.kink import Kink, splitting_of
from pes_instanton.ladder import Converged, Ladder, TwoKinksError
from pes_instanton.operations import path_counts
from pes_instanton.space import Space, arc_shares
from pes_instanton.wells import NoBarrierError, SecondWell, Wells

_HYBRID_POINTS = 21
_LEAST_ACTION = 1.0


@dataclass(frozen=True)
class Rearrangement:
    """One kind of path between two wells. Energies are in eV."""

    well: SecondWell
    kink: Kink
    action: float  # S / ħ
    phi: float  # Φ / ħ, in 1/eV
    error: float  # relative, from temperature and beads
    saddle: StationaryPoint | None  # None if no first-order saddle lies near the path
    barrier: float | None

    @property
    def splitting(self) -> float:
        """Δ for two wells joined by one such path. The tunnelling matrix element is −Δ/2."""
        return splitting_of(self.action, self.phi)


@dataclass(frozen=True)
class Splitting:
    minimum: StationaryPoint
    rearrangements: tuple[Rearrangement, ...]
    path_counts: FloatArray  # (rearrangements, wells, wells)
    symmetry: PermutationGroup  # the permutations that these wells and paths explore

    @property
    def _matrices(self) -> FloatArray:
        elements = np.array([-kind.splitting / 2 for kind in self.rearrangements])
        return elements[:, None, None] * self.path_counts

    @property
    def levels(self) -> FloatArray:
        """The eigenvalues of the tunnelling matrix, above the lowest, in eV."""
        levels = np.linalg.eigvalsh(self._matrices.sum(axis=0))
        return levels - levels[0]

    @property
    def shares(self) -> FloatArray:
        """d ln(gap) / d ln Δ for each rearrangement; they add up to 1."""
        lower, upper = np.linalg.eigh(self._matrices.sum(axis=0))[1].T[:2]
        return (self._matrices @ upper @ upper - self._matrices @ lower @ lower) / self.splitting

    @property
    def splitting(self) -> float:
        """The gap between the two lowest levels."""
        return float(self.levels[1])

    @property
    def error(self) -> float:
        """Of the gap, from temperature and beads. It does not cover instanton theory itself."""
        return self.splitting * max(rearrangement.error for rearrangement in self.rearrangements)


def tunnelling_splitting(
    surface: Surface,
    start: FloatArray,
    wells: Sequence[FloatArray] = (),
    *,
    temperature: float | None = None,
    beads: int | None = None,
    action_from: Surface | None = None,
    like: Splitting | None = None,
    rough: bool = False,
    progress: Progress = silent,
) -> Splitting:
    """Return the ground-state tunnelling levels of the minimum nearest `start` (n_atoms, 3).

    `wells` has one geometry for each distinct rearrangement; without any, the equivalent wells that
    matter are found. `temperature` (K) and `beads` are converged unless given. `action_from` is a
    better surface, on which the action and barrier are corrected along the same path. `like` is a
    result on a similar surface, whose paths are followed. `rough` stops at the first, coarse
    paths, which are some 5 % off, and looks for no saddle; `error` is then NaN.
    """
    require_positive(temperature=temperature, beads=beads)
    minimum = find_minimum(surface, start, progress=progress)
    finder, space = Wells(surface, minimum), Space(surface, minimum)
    if like is None:
        ends = [finder.named(geometry) for geometry in wells] or finder.nearby()
    else:
        ends = [finder.moved(old.well) for old in like.rearrangements]
    if len(ends) > 1 and any(end.operation is None for end in ends):
        raise InputError("Several wells must all be images of the first under its symmetry.")
    found: list[Rearrangement] = []
    for number, end in enumerate(ends):
        exchanges = [k.then(end.operation) for k in finder.keeping] if end.operation else []
        ladder = Ladder(Space(surface, minimum, exchanges), progress, rough)
        ladder.check_beads(beads)
        try:
            if like is None or temperature is not None:
                kink = ladder.first(end.positions, temperature)
            else:
                old = like.rearrangements[number].kink
                kink = ladder.following(old.positions, old.temperature, old.spline)
            converged = (
                Converged(kink, kink.action, kink.phi, math.nan)
                if rough
                else ladder.converge(kink, temperature, beads)
            )
        except TwoKinksError:
            if wells or like or not found:
                raise
            continue  # The tunnelling matrix accounts for one step after another.
        kink, action = converged.kink, converged.action
        saddle = None if rough else saddle_beneath(surface, kink)
        barrier = None if saddle is None else saddle.energy - minimum.energy
        if action_from is not None:
            progress("Correcting the action", 0, 1)
            action += _action_shift(space, action_from, kink)
            if saddle is not None:
                both = np.array([minimum.positions, saddle.positions])
                barrier = float(np.diff(action_from.energy(both))[0])
        if action < _LEAST_ACTION or (barrier is not None and barrier <= 0):
            raise NoBarrierError(
                f"The barrier vanishes or is too low for an instanton (action {action:.2g} ħ): "
                "the ground state is spread over both wells."
            )
        found.append(
            Rearrangement(end, kink, action, converged.phi, converged.error, saddle, barrier)
        )
    operations = [*finder.keeping, *(kind.well.operation for kind in found)]
    symmetry = PermutationGroup(len(start), [op.order for op in operations if op])
    return Splitting(minimum, tuple(found), count_paths(space, finder, found), symmetry)


def count_paths(space: Space, finder: Wells, found: Sequence[Rearrangement]) -> FloatArray:
    kinds = []
    for rearrangement in found:
        if rearrangement.well.operation is None:
            return np.array([[[0.0, 1.0], [1.0, 0.0]]])
        beads = space.beads(rearrangement.kink.positions)
        middle = np.array([[np.interp(0.5, arc_shares(beads), column) for column in beads.T]])
        kinds.append((rearrangement.well.operation, space.positions(middle)[0]))
    counts = path_counts(space.surface, space.minimum.positions, finder.keeping, kinds)
    for i, rearrangement in enumerate(found):
        for j in range(i):
            same_wells = np.array_equal(counts[i] > 0, counts[j] > 0)
            if same_wells and math.isclose(rearrangement.action, found[j].action, rel_tol=2e-3):
                raise InputError(f"Wells {j} and {i} give the same rearrangement. Name only one.")
    return counts


def saddle_beneath(surface: Surface, kink: Kink) -> StationaryPoint | None:
    try:
        return find_saddle(surface, kink.positions[np.argmax(kink.energies)])
    except PesError:
        return None  # The splitting does not depend on it.


def _action_shift(space: Space, better: Surface, kink: Kink) -> float:
    """The action is stationary, so to first order it changes by δ Σ (u − u at the minimum)."""
    if better.molecule != space.surface.molecule:
        raise InputError("Both surfaces must be bound to the same molecule.")
    shares = arc_shares(space.beads(kink.positions))
    nodes = node_beads(shares, _HYBRID_POINTS)
    better.require_inside(kink.positions[nodes], "For the better surface, the tunnelling path")
    energies = better.energy(kink.positions[nodes]) - better.energy(space.minimum.positions)
    change = CubicSpline(shares[nodes], energies - kink.energies[nodes])(shares)
    return kink.step * float(change.sum())
