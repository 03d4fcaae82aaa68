import numpy as np
import pytest
from scipy.linalg import eigvalsh

from pes_core import ConvergenceError, OutsideDataError, Surface, load
from pes_core.modes import modes_from_hessian
from pes_data import InputError, Molecule, read_geometry
from pes_data.units import BOLTZMANN, HARTREE, WAVENUMBER
from pes_instanton import (
    NoEquivalentWellError,
    kink_from_path,
    splitting_sensitivity,
    tunnelling_splitting,
)
from pes_reference.wells import ENERGY_UNIT, LENGTH_UNIT

H = Molecule([1])
RIGHT = np.array([[1.0, 0, 0]])


def well(name="double-well", molecule=H):
    return load(name).surface(molecule)


def kelvin(time):
    return ENERGY_UNIT / (BOLTZMANN * time)


def grid_levels(surface, reach=9.0, points=48):
    """The lowest levels in x and y, by a sinc basis, in reduced units."""
    x, spacing = np.linspace(-reach, reach, points, retstep=True)
    apart = np.subtract.outer(np.arange(points), np.arange(points))
    kinetic = np.where(apart, (-1.0) ** apart / np.maximum(apart**2, 1), np.pi**2 / 6) / spacing**2
    grid = np.stack(np.meshgrid(x, x, [0], indexing="ij"), axis=-1).reshape(-1, 1, 3)
    potential = np.diag(surface.energy(grid * LENGTH_UNIT) / ENERGY_UNIT)
    matrix = np.kron(kinetic, np.eye(points)) + np.kron(np.eye(points), kinetic) + potential
    levels = eigvalsh(matrix, subset_by_index=(0, 2))
    return levels - levels[0]


@pytest.mark.parametrize(
    ("options", "action", "phi", "splitting"),
    [
        ("height=0.5,x0=3.5355339059", 4.714045, 0.510310, 3.04452e-2),
        ("height=1", 9.428090, 0.510310, 3.86145e-4),
        ("height=2,x0=7.0710678119", 18.856181, 0.510310, 4.39235e-8),
        ("coupling=even", 9.7821, 0.38318, 3.6766e-4),
        ("coupling=odd", 10.0532, 0.50135, 2.1722e-4),
    ],
)
def test_double_wells_with_no_settings(options, action, phi, splitting):
    """The first three are closed forms."""
    found = tunnelling_splitting(well(f"double-well,{options}"), RIGHT)
    (kind,) = found.rearrangements
    assert kind.action == pytest.approx(action, abs=1e-4)
    assert kind.phi * ENERGY_UNIT == pytest.approx(phi, rel=1e-3)
    assert found.splitting / ENERGY_UNIT == pytest.approx(splitting, rel=1e-3)


@pytest.mark.parametrize(
    ("beads", "expected"), [(64, 3.77659e-4), (256, 3.85577e-4), (1024, 3.86109e-4)]
)
def test_fixed_beads_and_their_stated_error(beads, expected):
    found = tunnelling_splitting(well(), RIGHT, temperature=kelvin(60), beads=beads)
    assert found.splitting / ENERGY_UNIT == pytest.approx(expected, rel=1e-4)
    assert found.error / ENERGY_UNIT == pytest.approx(3.86145e-4 - expected, rel=0.15, abs=5e-8)


def test_three_wells_match_the_grid_as_two_do():
    two = tunnelling_splitting(well(), RIGHT).splitting / ENERGY_UNIT / grid_levels(well())[1]
    assert two == pytest.approx(3.86145 / 3.42299, abs=0.002)
    surface = well("triple-well,height=1.8")  # the same action, 9.5
    levels = tunnelling_splitting(surface, RIGHT).levels / ENERGY_UNIT
    assert levels[1] == pytest.approx(levels[2])
    assert np.abs(levels[1:] / grid_levels(surface, 8, 56)[1:] - 1).max() < two - 1


def test_a_heavier_isotope_scales_the_action():
    heavy = H.with_isotopes({0: "D"})
    (kind,) = tunnelling_splitting(well(molecule=heavy), RIGHT).rearrangements
    assert kind.action == pytest.approx(9.428090 * np.sqrt(heavy.masses[0] / H.masses[0]), abs=2e-4)


def test_the_hybrid_action_is_first_order_in_the_difference():
    (kind,) = tunnelling_splitting(
        well(), RIGHT, action_from=well("double-well,height=1.1")
    ).rearrangements
    assert kind.action == pytest.approx(9.428090 * 1.05, abs=5e-3)
    assert kind.barrier == pytest.approx(1.1 * ENERGY_UNIT)


class Altered(Surface):
    """It declares no symmetry, so the second well must be named."""

    is_free = False

    def __init__(self, tilt=0.0, stiffening=0.0, gap=0.0):
        super().__init__(H)
        self.tilt, self.stiffening, self.gap, self.plain = tilt, stiffening, gap, well()

    def _energy(self, batch):
        x, y, _ = batch[:, 0].T
        return self.plain.energy(batch) + self.tilt * x + self.stiffening * x * y**2

    def _outside(self, batch):
        return np.abs(batch[:, 0, 0]) < self.gap


def test_a_named_well_and_what_is_refused():
    found = tunnelling_splitting(Altered(), RIGHT, [-RIGHT])
    assert found.splitting / ENERGY_UNIT == pytest.approx(3.86145e-4, rel=5e-3)
    with pytest.raises(NoEquivalentWellError):
        tunnelling_splitting(Altered(), RIGHT)
    for unequal in (Altered(tilt=1e-4), Altered(stiffening=0.01)):
        with pytest.raises(InputError, match="Unequal wells"):
            tunnelling_splitting(unequal, RIGHT, [-RIGHT])
    with pytest.raises(OutsideDataError, match="tunnelling path"):
        tunnelling_splitting(Altered(gap=0.3), RIGHT, [-RIGHT])
    for settings in ({"temperature": kelvin(60), "beads": 16}, {"beads": 8}):
        with pytest.raises(ConvergenceError, match="Too few beads"):
            tunnelling_splitting(well(), RIGHT, **settings)
    with pytest.raises(ConvergenceError, match="temperature"):
        tunnelling_splitting(well(), RIGHT, temperature=kelvin(4))
    with pytest.raises(InputError, match="beads"):
        tunnelling_splitting(well(), RIGHT, beads=10**9)


class Rotor(Surface):
    """Two wells on a ring, joined by two paths."""

    is_free = False
    point_operations = (np.diag([-1.0, 1, 1]), np.diag([1.0, -1, 1]))

    def _energy(self, batch):
        x, y, z = batch[:, 0].T / LENGTH_UNIT
        return ENERGY_UNIT * (4 * ((x**2 + y**2) / 25 - 1) ** 2 + y**2 / 50 + z**2 / 8)


def test_equivalent_paths_add():
    found = tunnelling_splitting(Rotor(H), RIGHT)
    assert found.path_counts.tolist() == [[[0, 2], [2, 0]]]
    assert found.splitting / ENERGY_UNIT == pytest.approx(grid_levels(Rotor(H))[1], rel=0.15)


def test_molecules_without_an_equal_well(examples):
    water, enol = (read_geometry(examples / name) for name in ("water.xyz", "malonaldehyde.xyz"))
    with pytest.raises(NoEquivalentWellError):
        tunnelling_splitting(well("xtb", water.molecule), water.positions)
    with pytest.raises(InputError, match=r"Unequal wells.*isotopes"):
        tunnelling_splitting(well("xtb", enol.molecule.with_isotopes({7: "D"})), enol.positions)


def test_the_stored_malonaldehyde_path(shared_data):
    with np.load(shared_data / "malonaldehyde/mht-instanton-50K-256.npz") as path:
        molecule = Molecule(path["numbers"], path["masses"])
        modes = modes_from_hessian(molecule, path["minimum_positions"], path["minimum_hessian"])
        energies = path["energies"] - path["minimum_energy"]
        kink = kink_from_path(modes, path["positions"], energies, path["hessians"], 50)
    found = [kink.action, kink.phi * HARTREE, kink.splitting / WAVENUMBER]
    assert found == pytest.approx([5.81018, 67.288, 18.800], rel=5e-4)


class Plus(Surface):
    def __init__(self, surface, size):
        super().__init__(surface.molecule)
        self.is_free, self.point_operations = surface.is_free, surface.point_operations
        self.surface, self.size = surface, size

    def _energy_and_forces(self, batch):
        (e, f), (u, g) = self.surface.energy_and_forces(batch), self.bump(batch)
        return e + self.size * u, f + self.size * g

    def bump(self, batch):
        if self.is_free:
            return well(
                "morse,steepness=1.2,length=1.3,depth=0.3", self.molecule
            ).energy_and_forces(batch)
        squares = np.sum(batch**2, axis=(1, 2))
        return 0.02 * np.cos(2 * squares), 0.08 * np.sin(2 * squares)[:, None, None] * batch


@pytest.mark.parametrize("name", ["double-well,coupling=even", "triple-well,height=1.8", "xtb"])
def test_the_sensitivity_matches_finite_differences(name, examples):
    ammonia = read_geometry(examples / "ammonia.xyz")
    surface, start = (
        (well(name, ammonia.molecule), ammonia.positions) if name == "xtb" else (well(name), RIGHT)
    )
    found = tunnelling_splitting(surface, start, rough=True)
    sensitivity = splitting_sensitivity(surface, found, nodes=21)
    change = sensitivity(Plus(surface, 1.0)) - sensitivity(surface)
    ahead, behind = (
        tunnelling_splitting(Plus(surface, size), start, like=found, rough=True).splitting
        for size in (0.03, -0.03)
    )
    assert abs(change) > 0.1
    assert change == pytest.approx(np.log(ahead / behind) / 0.06, rel=0.015)


def test_the_economies_on_a_costly_surface_change_nothing(examples):
    ammonia = read_geometry(examples / "ammonia.xyz")
    costly = well("xtb", ammonia.molecule)
    few, every = (
        tunnelling_splitting(surface, ammonia.positions, rough=True)
        for surface in (costly, Plus(costly, 0))
    )
    assert few.splitting == pytest.approx(every.splitting, rel=3e-3)
