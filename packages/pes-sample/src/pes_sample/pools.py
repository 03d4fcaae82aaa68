"""Candidate geometries along and around a path."""

from collections.abc import Sequence

import numpy as np

from pes_core import NormalModes, Surface
from pes_core.modes import modes_from_hessian
from pes_data import Dataset, FloatArray
from pes_data.units import WAVENUMBER
from pes_sample.sampling import atoms_apart, require_count

WIDTHS = (0.07, 0.15, 0.3)  # of the zero-point widths
_AT_ENDS, _AT_MIDDLE = 0.12, 0.08
_SOFTEST = 500 * WAVENUMBER


def points_along(path: FloatArray, masses: FloatArray, shares: FloatArray) -> FloatArray:
    """Return the geometries at these shares, from 0 to 1, of a path's mass-weighted length."""
    links = np.sqrt(np.sum(np.diff(path, axis=0) ** 2, axis=2) @ masses)
    arc = np.concatenate([[0], np.cumsum(links)])
    columns = [np.interp(shares * arc[-1], arc, c) for c in path.reshape(len(path), -1).T]
    return np.transpose(columns).reshape(len(shares), *path.shape[1:])


def modes_along(surface: Surface, path: FloatArray, count: int = 9) -> list[NormalModes]:
    """Return the local normal modes at evenly spaced geometries of a path."""
    points = points_along(path, surface.molecule.masses, np.linspace(0, 1, count))
    return [
        modes_from_hessian(surface.molecule, point, hessian, surface.is_free)
        for point, hessian in zip(points, surface.hessian(points))
    ]


def sample_around_path(
    path: FloatArray,
    modes: Sequence[NormalModes],
    count: int,
    *,
    widths: Sequence[float] = WIDTHS,
    seed: int | Sequence[int] = 0,
) -> Dataset:
    """Draw up to `count` geometries about a path (n, n_atoms, 3), of any kind.

    They are even in arc length, with a further 12 % at the ends and 8 % halfway. Each is displaced
    along the nearest of `modes` by one of `widths` times the zero-point widths; 0 stays on the
    path.
    """
    require_count(count, path[0])
    molecule, rng = modes[0].molecule, np.random.default_rng(seed)
    shares, place = rng.random((2, count))
    shares = np.select(
        [place < _AT_ENDS, place < _AT_ENDS + _AT_MIDDLE], [shares.round(), 0.5], shares
    )
    positions, factors = points_along(path, molecule.masses, shares), rng.choice(widths, count)
    gaps = [np.sum((positions - local.positions) ** 2, axis=(1, 2)) for local in modes]
    nearest = np.argmin(gaps, axis=0)
    for number, local in enumerate(modes):
        mine = nearest == number
        amplitudes = factors[mine, None] * rng.standard_normal((mine.sum(), len(local.quanta)))
        shifts = local.displaced(amplitudes * local.ground_state_widths(_SOFTEST))
        positions[mine] += shifts - local.positions
    data = Dataset.from_arrays(molecule, positions).with_columns(path_share=shares, width=factors)
    distinct = np.zeros(count, dtype=bool)
    distinct[np.unique(positions, axis=0, return_index=True)[1]] = True
    return data[distinct & atoms_apart(positions)]
