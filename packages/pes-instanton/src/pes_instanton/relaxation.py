"""Minimises the action of an open chain of beads with one end in each well."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from pes_core import ConvergenceError, EvaluationError, HoleError
from pes_data import FloatArray
from pes_data.units import WAVENUMBER
from pes_instanton.banded import BandedFactor
from pes_instanton.hessians import HessianSpline, node_beads
from pes_instanton.space import Space, arc_shares
from pes_instanton.sparse_beads import NODES, between_nodes

_TOLERANCE = 1e-9  # on the decrease of S that Newton's step predicts
_SMALL = 0.01  # a decrease of S that the gradients measure better than rounded energies do
_LONGEST_MOVE = 0.15  # Å
_ROUNDS, _STEPS = 30, 12
_ROUGH_NODES = 9
_HOLE = 50 * WAVENUMBER

Evaluate = Callable[[FloatArray], tuple[FloatArray, FloatArray]]


def action(beads: FloatArray, energies: FloatArray, step: float) -> float:
    return float(np.sum(np.diff(beads, axis=0) ** 2) / (2 * step) + step * energies.sum())


class Chain:
    """Beads with their energies and gradients, and the action with its gradient divided by δ."""

    def __init__(self, evaluate: Evaluate, beads: FloatArray, step: float) -> None:
        self.evaluate, self.beads, self.step = evaluate, beads, step
        self.energies, self.gradients = evaluate(beads)
        self.action = action(beads, self.energies, step)
        springs = np.diff(beads, n=2, axis=0, prepend=beads[:1], append=beads[-1:])
        self.residual = self.gradients - springs / step**2

    @classmethod
    def on(cls, space: Space, beads: FloatArray, step: float, spline: HessianSpline) -> "Chain":
        """A costly surface is called at a few beads only, the same ones as the chain moves."""
        if not space.surface.has_costly_hessian or len(beads) <= NODES:
            return cls(space.energies_and_gradients, beads, step)
        nodes = np.unique([0, *node_beads(arc_shares(beads), NODES), len(beads) - 1])
        return cls(
            partial(between_nodes, space, nodes=nodes, hessians=spline.plainly(beads)), beads, step
        )


def relax(space: Space, beads: FloatArray, step: float, spline: HessianSpline | None) -> Chain:
    """Take banded Newton steps, with secant (L-BFGS) corrections between fresh Hessians.

    `spline` may hold the Hessians of a similar path. The kink is kept from sliding, since nothing
    but the ends of the chain would stop it.
    """
    for number in range(_ROUNDS):
        if spline is None or number:
            spline = HessianSpline.along(space, beads, _ROUGH_NODES if number < 4 else 17)
        chain = Chain.on(space, beads, step, spline)
        inverse = InverseHessian(beads, step, spline.at(space, beads, chain.gradients))
        for _ in range(_STEPS):
            move = -inverse(chain.residual)
            gain = -step * np.vdot(move, chain.residual) / 2
            if gain < _TOLERANCE * (1 if number < 5 else 300):
                return chain
            moved = _line_search(space, chain, move, gain)
            if moved is None:
                break
            inverse.learn(moved.beads - chain.beads, moved.residual - chain.residual)
            chain, beads = moved, moved.beads
            if chain.energies.min() < -_HOLE:
                raise HoleError(
                    f"The tunnelling path falls {-chain.energies.min() / WAVENUMBER:,.0f} cm⁻¹ "
                    "below its wells: the surface has a hole there, or a deeper minimum.",
                    space.surface.molecule,
                    space.positions(chain.beads[np.argsort(chain.energies)[:5]]),
                )
    space.surface.require_inside(space.positions(chain.beads), "The tunnelling path")
    raise ConvergenceError("The tunnelling path did not converge. Is the surface smooth?")


def _line_search(space: Space, chain: Chain, move: FloatArray, gain: float) -> Chain | None:
    size = min(1.0, _LONGEST_MOVE / np.abs(move / space.scale).max())
    for _ in range(6):
        try:
            trial = Chain(chain.evaluate, chain.beads + size * move, chain.step)
            by_gradients = np.vdot(move, chain.residual + trial.residual) < 0
            if by_gradients if gain < _SMALL else trial.action < chain.action:
                return trial
        except EvaluationError:
            pass  # The step went too far for the method; a shorter one follows.
        size /= 3
    return None


class InverseHessian:
    """Of the action over δ, with free ends, for a kink that is kept from sliding."""

    def __init__(
        self, beads: FloatArray, step: float, hessians: FloatArray, damping: float = 0.02
    ) -> None:
        shift = damping * (np.pi / (step * len(beads))) ** 2
        if not np.isfinite(hessians).all():
            raise EvaluationError("The surface has no finite Hessian on the tunnelling path.")
        # Half the shift must suffice, so that no direction is left nearly flat.
        while not BandedFactor(hessians, step, shift / 2, free_ends=True).is_positive:
            shift *= 4
        self._factor = BandedFactor(hessians, step, shift, free_ends=True)
        self._tangent = np.gradient(beads, axis=0)
        self._slide = self._factor.solve(self._tangent)
        self._slide /= np.vdot(self._tangent, self._slide)
        self._history: deque[tuple[FloatArray, FloatArray]] = deque(maxlen=_STEPS)

    def learn(self, move: FloatArray, change: FloatArray) -> None:
        if (curvature := np.vdot(move, change)) > 0:
            self._history.append((move / curvature**0.5, change / curvature**0.5))

    def __call__(self, residual: FloatArray) -> FloatArray:
        shares = []
        for move, change in reversed(self._history):
            shares.append(np.vdot(move, residual))
            residual = residual - shares[-1] * change
        result = self._factor.solve(residual)
        result -= np.vdot(self._tangent, result) * self._slide
        for (move, change), share in zip(self._history, reversed(shares)):
            result += (share - np.vdot(change, result)) * move
        return result
