"""Levels of one slow coordinate on GFN2-xTB, with every other vibration in its ground state.

This imports nothing of the toolkit, so that it can check it. The coordinate is scanned with all
else relaxed. Its mass is that of the relaxed path without overall rotation, and its potential
includes the harmonic zero-point energy across the path. Units are atomic unless stated.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from ase.data import atomic_masses_common
from rdkit import Chem
from rdkit.Chem import AllChem
from scipy import constants
from scipy.interpolate import CubicSpline
from scipy.linalg import null_space
from scipy.optimize import Bounds, minimize
from tblite.interface import Calculator

BOHR = constants.value("Bohr radius") / constants.angstrom
DALTON = constants.atomic_mass / constants.electron_mass
WAVENUMBERS = constants.value("hartree-inverse meter relationship") / 100
DEUTERIUM = 2.01410178
DIFFERENCE_STEP = 3e-3  # bohr
LONGEST_STRIDE = 0.3  # rad; a longer one could relax into another conformer
FURTHEST_MOVE = 1.0  # bohr; the optimiser's trial steps would otherwise break bonds
GRID_POINTS = 363  # odd, for the Fourier derivative; a multiple of 3 keeps three wells equal


class Molecule:
    def __init__(self, smiles, deuterated=()):
        graph = Chem.AddHs(Chem.MolFromSmiles(smiles))
        AllChem.EmbedMolecule(graph, randomSeed=1)
        self.start = graph.GetConformer().GetPositions().ravel() / BOHR
        self.numbers = np.array([atom.GetAtomicNum() for atom in graph.GetAtoms()])
        self.charge = Chem.GetFormalCharge(graph)
        self.masses = atomic_masses_common[self.numbers] * DALTON
        self.masses[list(deuterated)] = DEUTERIUM * DALTON

    def energy_and_gradient(self, x):
        unpaired = int(self.numbers.sum() - self.charge) % 2
        xtb = Calculator("GFN2-xTB", self.numbers, x.reshape(-1, 3), self.charge, unpaired)
        xtb.set("verbosity", 0)
        xtb.set("accuracy", 1e-3)
        result = xtb.singlepoint()
        return float(result["energy"]), result["gradient"].ravel()

    def gradient(self, x):
        return self.energy_and_gradient(x)[1]

    def vibrations(self, x):
        """Return Cartesian displacements, orthonormal with the masses, that obey Eckart's rules."""
        roots = np.repeat(np.sqrt(self.masses), 3)
        shifts = [np.tile(axis, len(self.masses)) for axis in np.eye(3)]
        turns = [np.cross(axis, x.reshape(-1, 3)).ravel() for axis in np.eye(3)]
        return null_space(np.array(shifts + turns) * roots) / roots[:, None]


def unit(vector):
    return vector / np.linalg.norm(vector)


def cross(a, b):
    """As np.cross, whose overhead would take most of the scan's time."""
    return np.array([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))])


def dihedral(x, *atoms):
    first, axis, last = np.diff(x.reshape(-1, 3)[list(atoms)], axis=0)
    normal = cross(axis, last)
    return np.arctan2(np.linalg.norm(axis) * first @ normal, cross(first, axis) @ normal)


def wrapped(angle):
    return np.angle(np.exp(1j * angle))


def derivative(function, x, step=DIFFERENCE_STEP):
    steps = step * np.eye(len(x))
    return np.array([function(x + dx) - function(x - dx) for dx in steps]) / (2 * step)


@dataclass
class Torsion:
    """The mean dihedral about a bond. Zero, where the first two ends eclipse, is a mirror plane."""

    left: tuple
    bond: tuple
    right: tuple
    fold: int  # of the potential, with the masses
    n_points: int = 9

    @property
    def nodes(self):
        return np.linspace(0, np.pi / self.fold, self.n_points)

    def __call__(self, x):
        angles = np.array(
            [dihedral(x, a, *self.bond, b) for a, b in product(self.left, self.right)]
        )
        # Each dihedral leads the first by a multiple of 120° or 180°, when undistorted.
        spacing = 2 * np.pi / (6 if self.fold == 6 else 3)
        leads = angles - angles[0]
        return angles[0] + np.mean(leads - spacing * np.round(leads / spacing))


@dataclass
class DoubleWell:
    """An angle of these atoms that changes sign between two mirror images."""

    atoms: tuple
    limit: float  # degrees, well past the ground state's turning point
    n_points: int = 17

    @property
    def nodes(self):
        return np.linspace(0, np.radians(self.limit), self.n_points)


class Umbrella(DoubleWell):
    """How far the bonds from the first atom to the three others are from a plane."""

    def __call__(self, x):
        centre, *ends = x.reshape(-1, 3)[list(self.atoms)]
        a, b, c = (unit(end - centre) for end in ends)
        return np.arcsin(a @ unit(cross(b - a, c - a)))


class Rock(DoubleWell):
    """How far H–C–C is from straight, towards one of two more atoms and away from the other."""

    def __call__(self, x):
        hydrogen, near, far, one, other = x.reshape(-1, 3)[list(self.atoms)]
        axis = unit(near - far)
        side = unit(one - other - axis * (axis @ (one - other)))
        return np.arctan2((hydrogen - near) @ side, (hydrogen - near) @ axis)


class Pucker(DoubleWell):
    """The dihedral of four atoms of a ring."""

    def __call__(self, x):
        return dihedral(x, *self.atoms)


def relaxed(molecule, coordinate, target, x):
    """Return the geometry of least energy at which the coordinate is `target`."""
    distance = wrapped(target - coordinate(x))
    n_strides = int(abs(distance) / LONGEST_STRIDE) + 1
    for stop in np.linspace(target - distance, target, n_strides + 1)[1:]:
        held = {"type": "eq", "fun": lambda y, stop=stop: wrapped(coordinate(y) - stop)}
        options = {"ftol": 1e-11, "maxiter": 400}
        near = Bounds(x - FURTHEST_MOVE, x + FURTHEST_MOVE)
        found = minimize(
            molecule.energy_and_gradient,
            x,
            jac=True,
            bounds=near,
            constraints=held,
            options=options,
        )
        if not found.success:
            raise RuntimeError(f"The scan did not relax at {stop:.2f} rad: {found.message}")
        x = found.x
    return x


def mass_and_zero_point(molecule, coordinate, x):
    """Return the coordinate's moment of inertia, and the zero-point energy of the other modes."""
    here = coordinate(x)

    def slope(y):
        return derivative(lambda z: wrapped(coordinate(z) - here), y, 1e-4)

    basis = molecule.vibrations(x)
    normal = slope(x) @ basis
    torque = molecule.gradient(x) @ basis @ normal / (normal @ normal)
    # The Lagrangian's Hessian gives the curvature within the curved sheet of constant coordinate.
    hessian = basis.T @ derivative(lambda y: molecule.gradient(y) - torque * slope(y), x) @ basis
    hessian = (hessian + hessian.T) / 2
    bordered = np.block([[hessian, normal[:, None]], [normal, 0]])
    tangent = np.linalg.inv(bordered)[:-1, -1]  # of the relaxed path, per radian
    # Fast modes carry no momentum along the path, and leave the coordinate as it is.
    across = null_space(tangent[None])
    across -= np.outer(tangent, normal @ across)
    squares = np.linalg.eigvalsh(across.T @ hessian @ across)
    if squares[0] <= 0:
        raise RuntimeError(f"The scan is on a ridge at {here:.2f} rad.")
    return tangent @ tangent, np.sqrt(squares).sum() / 2


@dataclass
class Spectrum:
    """In cm⁻¹, above the lowest level."""

    levels: np.ndarray
    barrier: float  # the top of the potential between the wells; negative if the level is above it
    bare_barrier: float  # without zero-point energy, and above the minimum


def spectrum(molecule, coordinate):
    """Scan half of the coordinate's range, mirror it, and solve on a periodic Fourier grid."""
    x = molecule.start
    rows = []
    for target in coordinate.nodes:
        x = relaxed(molecule, coordinate, target, x)
        energy = molecule.energy_and_gradient(x)[0]
        rows.append((energy, *mass_and_zero_point(molecule, coordinate, x)))
    rows = np.array(rows)

    end = coordinate.nodes[-1]
    is_rotor = isinstance(coordinate, Torsion)
    n_points = GRID_POINTS
    spacing = 2 * (np.pi if is_rotor else end) / n_points
    grid = spacing * (np.arange(n_points) - n_points // 2)
    folded = np.abs((grid + end) % (2 * end) - end)
    flat = (1, np.zeros(3))
    spline = CubicSpline(coordinate.nodes, rows, bc_type=(flat, flat if is_rotor else "not-a-knot"))
    bare, inertia, zero_point = spline(folded).T
    bare -= bare.min()
    potential = bare + zero_point

    waves = 2j * np.pi * np.fft.fftfreq(n_points, spacing)
    d_dq = np.fft.ifft(waves[:, None] * np.fft.fft(np.eye(n_points), axis=0), axis=0).real
    # This ordering is the plain second derivative along the path's mass-weighted length.
    d_ds = inertia[:, None] ** -0.25 * d_dq * inertia**-0.25
    levels = np.linalg.eigvalsh(d_ds.T @ d_ds / 2 + np.diag(potential))
    top = potential.argmax() if is_rotor else n_points // 2
    return Spectrum(
        (levels - levels[0]) * WAVENUMBERS,
        (potential[top] - levels[0]) * WAVENUMBERS,
        (bare.max() if is_rotor else bare[top]) * WAVENUMBERS,
    )
