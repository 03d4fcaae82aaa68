"""The kinds of well, and paths between them up to symmetry."""

from dataclasses import dataclass, field

import numpy as np

from pes_core import StationaryPoint, Surface
from pes_core.paths import aligned
from pes_data import FloatArray
from pes_instanton.operations import Operation
from pes_instanton.space import Space, arc_shares, mass_scale, without_turning
from pes_instanton.wells import Well

_MARKS = np.linspace(0, 1, 7)  # shares of its length at which a path is compared with another
SAME_PATH = 0.08  # Å, for any atom at any of them


@dataclass(frozen=True)
class Route:
    """From the well of kind `start` to the image, by a symmetry, of the well of kind `end`."""

    start: int
    end: int
    operation: Operation


@dataclass
class Wells:
    """One well of each kind; the user's comes first. Isotopes or conformations tell kinds apart."""

    surface: Surface
    kinds: list[Well] = field(default_factory=list)

    def route_to(self, start: int, other: Well) -> Route:
        """Return the route to a minimum, which becomes a new kind if it is equivalent to none."""
        for kind, well in enumerate(self.kinds):
            for operation in well.operations_onto(other.positions):
                if well.is_symmetry(operation):
                    return Route(start, kind, operation)
        self.kinds.append(other)
        return Route(start, len(self.kinds) - 1, Operation.identity(len(other.positions)))

    def end_of(self, route: Route) -> StationaryPoint:
        return self.kinds[route.end].image(route.operation)

    def space(self, route: Route) -> Space:
        well = self.kinds[route.start]
        is_equal = route.start == route.end
        exchanges = [keep.then(route.operation) for keep in well.keeping] if is_equal else []
        return Space(self.surface, well.minimum, self.end_of(route), exchanges)

    def are_equivalent(
        self,
        one: tuple[Route, FloatArray],
        other: tuple[Route, FloatArray],
        tolerance: float = SAME_PATH,
    ) -> bool:
        """Whether a symmetry makes one path (n, n_atoms, 3) into the other, in either sense."""
        route, path = one
        other_route, other_path = other
        points = marks(self.surface, path)
        trials = [points] if route.start == other_route.start else []
        if route.end == other_route.start:
            trials.append(route.operation.inverse(points[::-1]))
        target = marks(self.surface, other_path)
        return any(
            are_one_path(self.surface, keep(trial), target, tolerance)
            for trial in trials
            for keep in self.kinds[other_route.start].keeping
        )


def marks(surface: Surface, path: FloatArray, shares: FloatArray = _MARKS) -> FloatArray:
    """Return a path's geometries at these shares of its mass-weighted length."""
    rows = without_turning(surface, path).reshape(len(path), -1)
    along = arc_shares(rows * mass_scale(surface.molecule))
    columns = [np.interp(shares, along, column) for column in rows.T]
    return np.transpose(columns).reshape(len(shares), -1, 3)


def are_one_path(
    surface: Surface, points: FloatArray, others: FloatArray, tolerance: float = SAME_PATH
) -> bool:
    return bool(
        np.linalg.norm(aligned(surface, points, others) - others, axis=-1).max() < tolerance
    )
