"""Finds the paths that matter, from the user's well and from each kind that they lead to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pes_core import HoleError, Progress
from pes_core.paths import aligned, same_geometry
from pes_data import FloatArray, InputError, PesError
from pes_data.units import WAVENUMBER
from pes_instanton.candidates import IMAGES, candidate_images, guessed_paths
from pes_instanton.correction import harmonic_offset
from pes_instanton.description import Motion, describe, in_words
from pes_instanton.kink import Kink
from pes_instanton.ladder import Ladder, TwoKinksError
from pes_instanton.levels import Network
from pes_instanton.operations import Operation
from pes_instanton.rough_path import RoughPath, rough_path
from pes_instanton.routes import Route, Wells, are_one_path, marks
from pes_instanton.wells import Image, NoBarrierError, NoEquivalentWellError, Well

LEAST_ACTION = 2.0  # ħ; below it the first correction is as large as the splitting
UNOBSERVABLE = 35.0  # ħ, which gives a splitting of under a hertz
_SURELY_TOO_LOW = 1.5  # for a rough path's action
_PERHAPS_TOO_LOW = 5.5  # likewise
_NEARLY_FREE = 0.06  # share of double steps, at which a pendulum's splitting is a tenth off
_WORTH_SOLVING = 9.0  # above the least action: prefactors do not make up for more
_CANNOT_BE_MISSED = 3.0  # above the least action: a failure on such a path is fatal
_NEGLIGIBLE = 2e-3  # of the largest tunnelling element
_RESONANT = 0.5  # of a well's lowest quantum: a larger offset meets its excited levels
_ROUGHLY_SAME = 0.25  # Å, between two rough paths
_DIP = 0.15  # of a rough path's height; a deeper dip may be a minimum
_TWO_STEPS = 0.85  # of the sum of two paths' actions; a path with more is one after the other
_MOST_KINDS = 6  # of well


@dataclass(frozen=True, eq=False)
class Path:
    """A coarse kink, and the ladder that goes on from it."""

    route: Route
    kink: Kink
    ladder: Ladder


@dataclass(frozen=True)
class LeftOut:
    """A rearrangement that the levels do not include."""

    motions: list[Motion]
    reason: str
    action: float | None = None  # S / ħ, roughly
    splitting: float | None = None  # eV, roughly, for two wells and this path alone

    @property
    def description(self) -> str:
        return in_words(self.motions)


@dataclass(frozen=True)
class _Lead:
    route: Route
    rough: RoughPath
    is_given: bool = False  # the user's own path
    is_other_side: bool = False  # of a ridge


class Search:
    def __init__(self, wells: Wells, progress: Progress) -> None:
        self._wells = wells
        self._surface = wells.surface
        self._progress = progress
        self.paths: list[Path] = []
        self.left_out: list[LeftOut] = []
        self._seen: list[_Lead] = []
        self._least = math.inf  # action
        self._failure: PesError | None = None  # on the path of least action that failed

    def follow(self, route: Route, old: Kink) -> None:
        """Take a path from a similar surface."""
        ladder = Ladder(self._wells.space(route), self._progress, old.spline)
        kink = ladder.following(old)
        self._keep(Path(route, kink, ladder))
        self._seen.append(_Lead(route, RoughPath(kink.positions, kink.energies, kink.action)))
        self._least = min(self._least, kink.action)

    def explore(self) -> None:
        """Try the images of each kind of well that the paths reach."""
        explored: list[int] = []
        waiting = [0]
        while waiting and len(explored) < _MOST_KINDS:
            explored.append(waiting[0])
            self._solve_leads(self._leads_to_images(waiting[0]))
            self._drop_negligible()
            waiting = sorted({path.route.end for path in self.paths} - set(explored))
        if not self.paths:
            raise self._failure or self._no_well()

    def go_to(self, wells: Sequence[FloatArray], paths: Sequence[FloatArray]) -> None:
        """Take only the paths to these wells, and to the ends of these paths."""
        given = [self._given_lead(path) for path in paths]
        routes = [self._named(geometry) for geometry in wells]
        for number, route in enumerate(routes):
            if any(self._ends_alike(route, earlier) for earlier in routes[:number]):
                raise InputError(f"Well {number} gives the same rearrangement as an earlier one.")
        others = self._leads_if_localised()
        for route in [*routes, *(lead.route for lead in given)]:
            self._least = math.inf
            self._failure = None
            own = [lead for lead in given if lead.route is route]
            self._solve_leads(own + self._leads_along(route), is_named=True)
            if not any(self._ends_alike(route, path.route) for path in self.paths):
                raise self._failure or NoEquivalentWellError("No path joins the wells directly.")
        for lead in others:
            if not any(self._ends_alike(lead.route, path.route) for path in self.paths):
                self._leave_out(lead, "its well was not named")

    def _leads_if_localised(self) -> list[_Lead]:
        """Any well at all that shares the ground state would leave the theory without its basis."""
        scout = Search(self._wells, self._progress)
        leads = scout._leads_to_images(0)
        for lead in leads:
            if lead.rough.action < _PERHAPS_TOO_LOW and not self._too_unequal(lead.route):
                scout._solve(lead)
        return leads

    def _named(self, geometry: FloatArray) -> Route:
        other = Well.near(self._surface, geometry)
        if same_geometry(self._surface, other.positions, self._wells.kinds[0].positions):
            raise InputError(
                "The second geometry relaxes to the first well. Is its atom order right?"
            )
        return self._wells.route_to(0, other)

    def _given_lead(self, frames: FloatArray) -> _Lead:
        start = self._wells.kinds[0].positions
        if len(frames) < 3:
            raise InputError("A path needs at least three geometries, from one well to the other.")
        for path in (frames, frames[::-1]):
            if same_geometry(self._surface, Well.near(self._surface, path[0]).positions, start):
                route = self._named(path[-1])
                whole = np.array([start, *path[1:-1], self._wells.end_of(route).positions])
                guess = marks(self._surface, whole, np.linspace(0, 1, IMAGES))
                return _Lead(route, rough_path(self._wells.space(route), guess), is_given=True)
        raise InputError(
            "Neither end of the path relaxes to the first well. Is its atom order right?"
        )

    def _ends_alike(self, one: Route, other: Route) -> bool:
        """Whether two routes join the same wells, up to symmetry."""
        start = self._wells.kinds[one.start]
        ends = [self._wells.end_of(other).positions] if one.start == other.start else []
        if other.end == one.start:
            ends.append(other.operation.inverse(self._wells.kinds[other.start].positions))
        images = np.array([keep(end) for end in ends for keep in start.keeping])
        target = self._wells.end_of(one).positions
        return bool(len(images) and same_geometry(self._surface, images, target).any())

    def _leads_to_images(self, kind: int) -> list[_Lead]:
        well = self._wells.kinds[kind]
        images = candidate_images(well)
        leads = []
        for done, image in enumerate(images):
            self._progress("Looking for paths", done, len(images))
            if route := self._route_to_image(kind, image):
                leads += self._leads_along(route)
        return leads

    def _route_to_image(self, kind: int, image: Image) -> Route | None:
        well = self._wells.kinds[kind]
        operations = [image.operation]
        if not well.is_symmetry(image.operation):
            operations = well.operations_onto(image.positions)
        for operation in operations:
            if well.is_symmetry(operation):
                return Route(kind, kind, operation)
        for operation in filter(well.keeps_energy, operations):
            return self._wells.route_to(kind, Well(self._surface, well.image(operation)))
        line = next(guessed_paths(self._surface, well.positions, image.positions))
        reason = "it exchanges atoms that this surface tells apart"
        self.left_out.append(LeftOut(describe(self._surface, line), reason))
        return None

    def _leads_along(self, route: Route) -> list[_Lead]:
        """Return the distinct rough paths that the guesses lead to."""
        space = self._wells.space(route)
        leads = []
        for guess in guessed_paths(
            self._surface, space.minimum.positions, space.wells[1].positions
        ):
            rough = rough_path(space, guess, 2 * (self._least + _WORTH_SOLVING))
            lead = self._up_to_a_minimum(_Lead(route, rough))
            if not self._is_seen(lead):
                self._seen.append(lead)
                leads.append(lead)
                if not self._too_unequal(lead.route):
                    self._least = min(self._least, lead.rough.action)
        # A guess that leads nowhere says nothing, if another has led somewhere.
        settled = [lead for lead in leads if lead.rough.is_settled]
        is_reached = any(seen.route is route and seen.rough.is_settled for seen in self._seen)
        return settled if is_reached else sorted(leads, key=lambda lead: lead.rough.action)[:1]

    def _is_seen(self, lead: _Lead) -> bool:
        return any(
            seen.rough.action <= lead.rough.action * 1.05
            and self._wells.are_equivalent(
                (lead.route, lead.rough.positions),
                (seen.route, seen.rough.positions),
                _ROUGHLY_SAME,
            )
            for seen in self._seen
        )

    def _up_to_a_minimum(self, lead: _Lead) -> _Lead:
        """A path through a well that is low enough to share the ground state ends there."""
        rough = lead.rough
        energies = rough.energies
        before = np.maximum.accumulate(energies)
        after = np.maximum.accumulate(energies[::-1])[::-1]
        dips = np.minimum(before, after) - energies
        if rough.action > self._least + _WORTH_SOLVING or dips.max() <= _DIP * energies.max():
            return lead
        place = int(dips.argmax())
        start = self._wells.kinds[lead.route.start]
        try:
            between = Well.near(self._surface, rough.positions[place])
        except PesError:
            return lead
        ends = np.array([start.positions, rough.positions[-1]])
        offset = harmonic_offset(start.minimum, between.minimum)
        is_high = offset > _RESONANT * start.minimum.modes.quanta.min()
        if is_high or same_geometry(self._surface, ends, between.positions).any():
            return lead
        route = self._wells.route_to(lead.route.start, between)
        part = np.array([*rough.positions[:place], between.positions])
        guess = marks(self._surface, part, np.linspace(0, 1, IMAGES))
        return _Lead(route, rough_path(self._wells.space(route), guess))

    def _too_unequal(self, route: Route) -> str:
        first, other = (self._wells.kinds[kind].minimum for kind in (route.start, route.end))
        offset = harmonic_offset(first, other)
        quantum = (first if offset > 0 else other).modes.quanta.min()
        if abs(offset) <= _RESONANT * quantum:
            return ""
        return (
            f"the other well lies {abs(offset) / WAVENUMBER:.0f} cm⁻¹ "
            f"{'higher' if offset > 0 else 'lower'}, which is no small bias beside a vibration of "
            f"{quantum / WAVENUMBER:.0f} cm⁻¹"
        )

    def _solve_leads(self, leads: Iterable[_Lead], is_named: bool = False) -> None:
        """The best lead is always tried, to a named well or if there is no path yet."""
        has_tried = False
        for lead in sorted(leads, key=lambda lead: (not lead.is_given, lead.rough.action)):
            is_reached = any(self._ends_alike(lead.route, path.route) for path in self.paths)
            is_last_hope = (not is_reached if is_named else not self.paths) and not has_tried
            if reason := self._too_unequal(lead.route):
                self._failure = self._failure or InputError(f"Unequal wells: {reason}.")
                self._leave_out(lead, reason)
            elif lead.is_given or is_last_hope:
                has_tried = True
                self._solve(lead)
            elif self._takes_two_steps(lead.route, lead.rough.action):
                continue  # The tunnelling matrix accounts for one step after another.
            elif lead.rough.action == math.inf:
                self._leave_out(lead, "the surface fails on the way, or has no data there")
            elif lead.rough.action > min(self._least + _WORTH_SOLVING, UNOBSERVABLE):
                self._leave_out(lead, "its action is too large to matter")
            else:
                self._solve(lead)

    def _solve(self, lead: _Lead) -> None:
        self._require_localised(lead)
        ladder = Ladder(self._wells.space(lead.route), self._progress, None)
        try:
            kink = ladder.first(lead.rough.positions, lead.rough.energies.max())
        except TwoKinksError as error:
            self._failure = self._failure or error
            self._leave_out(lead, "it rests in a third well on its way")
        except PesError as error:
            if lead.is_given or lead.rough.action <= self._least + _CANNOT_BE_MISSED:
                raise
            self._failure = self._failure or error
            cause = "falls into a hole" if isinstance(error, HoleError) else "does not converge"
            self._leave_out(lead, f"its path {cause}")
        else:
            if lead.is_given or not self._takes_two_steps(lead.route, kink.action):
                self._keep(Path(lead.route, kink, ladder))
                self._try_other_side(lead, kink)

    def _try_other_side(self, lead: _Lead, kink: Kink) -> None:
        """A kink that has slid far from its rough path may have left a ridge, with two sides."""
        if lead.is_given or lead.is_other_side:
            return
        shares = np.linspace(0, 1, IMAGES)
        ridge = marks(self._surface, lead.rough.positions, shares)
        side = marks(self._surface, kink.positions, shares)
        if are_one_path(self._surface, side, ridge, _ROUGHLY_SAME):
            return
        guess = 2 * ridge - aligned(self._surface, side, ridge)
        rough = rough_path(self._wells.space(lead.route), guess, self._least + _WORTH_SOLVING)
        is_known = any(
            self._wells.are_equivalent(
                (lead.route, rough.positions), (path.route, path.kink.positions), _ROUGHLY_SAME
            )
            for path in self.paths
        )
        if rough.is_settled and math.isfinite(rough.action) and not is_known:
            self._solve(_Lead(lead.route, rough, is_other_side=True))

    def _keep(self, path: Path) -> None:
        if path.kink.action < LEAST_ACTION:
            raise self._delocalised(path.kink.positions, path.kink.action)
        new = (path.route, path.kink.positions)
        is_crowded = path.kink.double_step_share > _NEARLY_FREE
        if is_crowded and Network.of(self._wells, [new]).leads_on(np.array([0])):
            raise self._delocalised(path.kink.positions, path.kink.action)
        if not any(
            self._wells.are_equivalent(new, (old.route, old.kink.positions)) for old in self.paths
        ):
            self.paths.append(path)

    def _require_localised(self, lead: _Lead) -> None:
        if lead.rough.action < _SURELY_TOO_LOW and not self._too_unequal(lead.route):
            raise self._delocalised(lead.rough.positions, lead.rough.action)

    def _delocalised(self, path: FloatArray, action: float) -> NoBarrierError:
        return NoBarrierError(
            f"The barrier vanishes or is too low for an instanton: the "
            f"{in_words(describe(self._surface, path))} has an action of only {action:.2g} ħ. The "
            "ground state is spread over both wells, so this theory gives no splitting for any "
            "rearrangement of the molecule. Try diffusion Monte Carlo with a node."
        )

    def _takes_two_steps(self, route: Route, action: float) -> bool:
        """Whether two known paths lead to the same well, for not much more action."""
        end = self._wells.end_of(route).positions
        for kind, first, spent in self._steps(route.start):
            for last_kind, second, more in self._steps(kind):
                if last_kind == route.end and action > _TWO_STEPS * (spent + more):
                    reached = second.then(first)(self._wells.kinds[last_kind].positions)
                    if same_geometry(self._surface, reached, end):
                        return True
        return False

    def _steps(self, kind: int) -> list[tuple[int, Operation, float]]:
        """Return the kind, operation and action of every step from the well of one kind."""
        steps = []
        for path in self.paths:
            route = path.route
            ways = [(route.end, route.operation)] if route.start == kind else []
            ways += [(route.start, route.operation.inverse)] if route.end == kind else []
            for end, operation in ways:
                keeping = self._wells.kinds[kind].keeping
                steps += [(end, operation.then(keep), path.kink.action) for keep in keeping]
        return steps

    def _drop_negligible(self) -> None:
        largest = max((path.kink.log_element for path in self.paths), default=0.0)
        for path in [p for p in self.paths if p.kink.log_element < largest + math.log(_NEGLIGIBLE)]:
            self.paths.remove(path)
            motions = describe(self._surface, path.kink.positions)
            splitting = 2 * math.exp(path.kink.log_element)
            reason = "its splitting is too small to matter"
            self.left_out.append(LeftOut(motions, reason, path.kink.action, splitting))

    def _leave_out(self, lead: _Lead, reason: str) -> None:
        rough = lead.rough
        action = rough.action if rough.is_settled and math.isfinite(rough.action) else None
        new = LeftOut(describe(self._surface, rough.positions), reason, action)
        if action or not any(old.description == new.description for old in self.left_out):
            self.left_out.append(new)

    def _no_well(self) -> NoEquivalentWellError:
        formula = self._surface.molecule.formula
        if self.left_out:
            nearest = self.left_out[0]
            return NoEquivalentWellError(
                f"{formula} has no equivalent well to tunnel to. The {nearest.description} is left "
                f"out: {nearest.reason}."
            )
        return NoEquivalentWellError(
            f"{formula} has no equivalent well: every symmetry operation gives the same minimum "
            "again. If there is a second one, name it."
        )
