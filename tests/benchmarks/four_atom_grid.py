"""The J = 0 splitting of four atoms on GFN2-xTB, on a grid in all six vibrations.

The kinetic energy is exact. The first coordinate changes sign between the wells; the five others
are measured from a curve near the relaxed path. Nothing of the toolkit is used. Units are atomic.
"""

from itertools import combinations_with_replacement

import numpy as np
from adiabatic_scan import WAVENUMBERS, derivative
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, eigsh

SLICES = 19  # values of the first coordinate at which the five others are fitted
DEGREE = 6  # of each slice's polynomial
SAMPLES = 1800  # energies for each slice
SAMPLE_WIDTH = 1.1  # in oscillator lengths, of which the ground state's density spans 0.71
MORSE_RANGE = 0.9  # 1/bohr
CEILING = 0.25  # hartree; higher energies only slow the eigensolver


class Pyramid:
    """XH₃: the umbrella angle, three bonds, and two distortions of the angles about the axis."""

    guess = (1.9, 1.9, 1.9, 0, 0)

    def __init__(self, limit):
        self.limit = np.radians(limit)

    def positions(self, umbrella, r1, r2, r3, a, b):
        azimuths = (a, 2 * np.pi / 3 - a / 2 + b, 4 * np.pi / 3 - a / 2 - b)
        ends = [
            r
            * np.array(
                [np.cos(umbrella) * np.cos(p), np.cos(umbrella) * np.sin(p), np.sin(umbrella)]
            )
            for r, p in zip((r1, r2, r3), azimuths)
        ]
        return np.array([0 * ends[0], *ends])


class Chain:
    """X, X, H, H: the torsion from trans, three bonds and two angles. Cis is taken as closed."""

    guess = (3.9, 2.5, 2.5, 1.7, 1.7)
    limit = np.pi

    def positions(self, torsion, middle, r1, r2, angle1, angle2):
        zero = 0 * middle
        sideways = r2 * np.sin(angle2)
        return np.array([
            [zero, zero, zero],
            [zero, zero, middle],
            [r1 * np.sin(angle1), zero, r1 * np.cos(angle1)],
            [-sideways * np.cos(torsion), sideways * np.sin(torsion), middle - r2 * np.cos(angle2)],
        ])  # fmt: skip


def metric(positions, masses, q):
    """Return G (6, 6, n) and the logarithm of the volume element at the points q (6, n)."""

    def weighted(point):
        x = positions(point)
        x = x - np.tensordot(masses, x, 1) / masses.sum()
        return x * np.sqrt(masses)[:, None, None]

    step = 1e-5
    moves = [(weighted(q + d) - weighted(q - d)) / (2 * step) for d in step * np.eye(6)[..., None]]
    turns = [np.cross(axis, weighted(q), axisb=1, axisc=1) for axis in np.eye(3)]
    tangents = np.array(moves + turns).reshape(9, 12, -1).transpose(2, 0, 1).copy()
    g = tangents @ tangents.transpose(0, 2, 1)
    return np.linalg.inv(g)[:, :6, :6].transpose(1, 2, 0), np.linalg.slogdet(g)[1] / 2


def along(matrix, values, axis):
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)


class Grid:
    def __init__(self, molecule, shape):
        self.molecule = molecule
        self.shape = shape
        self.slices = np.linspace(0, shape.limit, SLICES)
        relaxed = [self._relax(angle) for angle in self.slices]
        self.curve = np.linalg.lstsq(self._cosines(self.slices), [one.x for one in relaxed])[0]
        lowest = np.argmin([one.fun for one in relaxed])
        self.floor = relaxed[lowest].fun
        well = np.array([self.slices[lowest], 0, 0, 0, 0, 0])
        stiffness = derivative(lambda q: derivative(self._energy, q, 0.01), well, 0.01)
        g = metric(self._positions, molecule.masses, well[:, None])[0][..., 0]
        self.lengths = (np.diag(g)[1:] / np.diag(stiffness)[1:]) ** 0.25

        rng = np.random.default_rng(1)
        samples = rng.normal(0, SAMPLE_WIDTH, (SAMPLES, 5)) * self.lengths
        energies = [[self._energy(np.r_[angle, q]) for angle in self.slices] for q in samples]
        self.fits = np.linalg.lstsq(self._monomials(samples.T), np.array(energies) - self.floor)[0]

    def _relax(self, angle):
        def energy_and_gradient(rest):
            def x(q):
                return self.shape.positions(angle, *q).ravel()

            energy, gradient = self.molecule.energy_and_gradient(x(rest))
            return energy, derivative(x, rest) @ gradient

        return minimize(energy_and_gradient, self.shape.guess, jac=True, method="SLSQP", tol=1e-9)

    def _cosines(self, angle):
        return np.cos(np.multiply.outer(angle, np.arange(4)) * np.pi / self.shape.limit)

    def _positions(self, q):
        return self.shape.positions(q[0], *(q[1:] + (self._cosines(q[0]) @ self.curve).T))

    def _energy(self, q):
        return self.molecule.energy_and_gradient(self._positions(q).ravel())[0]

    def _monomials(self, rest):
        variables = np.vstack([-np.expm1(-MORSE_RANGE * rest[:3]), rest[3:]])
        variables = np.vstack([variables / self.lengths[:, None], np.ones(rest.shape[1])])
        terms = combinations_with_replacement(range(6), DEGREE)
        return np.array([variables[list(term)].prod(axis=0) for term in terms]).T

    def splitting(self, n_across=7, n_along=24):
        """Return the gap in cm⁻¹, with `n_along` points on one side of the barrier."""
        raising = np.diag(np.sqrt(np.arange(1, n_across) / 2), -1)
        nodes, vectors = np.linalg.eigh(raising + raising.T)
        vectors *= np.sign(vectors[0])
        hermite = vectors.T @ (raising.T - raising) @ vectors
        spacing = self.shape.limit / n_along
        angles = spacing * (np.arange(n_along) + 0.5)
        axes = [angles, *np.outer(self.lengths, nodes)]
        points = np.array(np.meshgrid(*axes, indexing="ij"))
        size = points.shape[1:]

        on_slices = (self._monomials(points[1:, 0].reshape(5, -1)) @ self.fits).T
        mirrored = np.r_[-self.slices[:0:-1], self.slices]
        potential = make_interp_spline(mirrored, np.r_[on_slices[:0:-1], on_slices], k=7)(angles)
        potential = np.minimum(potential, CEILING).reshape(size)
        masses = self.molecule.masses
        metrics = [metric(self._positions, masses, q.reshape(6, -1)) for q in points.swapaxes(0, 1)]
        g = np.concatenate([one[0] for one in metrics], axis=-1).reshape(6, 6, *size)
        log_volume = np.reshape([one[1] for one in metrics], size)
        drifts = [CubicSpline(x, log_volume, axis=i)(x, 1) / 2 for i, x in enumerate(axes)]

        waves = (np.arange(n_along) + 0.5) * np.pi / self.shape.limit
        cosines = np.cos(np.outer(angles, waves)) * np.sqrt(2 / n_along)
        sines = np.sin(np.outer(angles, waves)) * np.sqrt(2 / n_along)
        of_even = -(sines * waves) @ cosines.T

        def ground_level(first_derivative):
            matrices = [first_derivative, *(hermite / length for length in self.lengths)]

            def hamiltonian(flat):
                psi = flat.reshape(size)
                slopes = [along(d, psi, i) - drifts[i] * psi for i, d in enumerate(matrices)]
                result = potential * psi
                for i, flux in enumerate(np.einsum("ij...,j...->i...", g, slopes)):
                    result += (along(matrices[i].T, flux, i) - drifts[i] * flux) / 2
                return result.ravel()

            operator = LinearOperator((potential.size,) * 2, hamiltonian, dtype=float)
            start = np.exp(-potential.ravel() / 0.005)
            return eigsh(operator, 1, which="SA", v0=start, tol=1e-7)[0][0]

        return (ground_level(-of_even.T) - ground_level(of_even)) * WAVENUMBERS
