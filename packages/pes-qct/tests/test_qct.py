from dataclasses import replace

import numpy as np
import pytest

from pes_core import ConvergenceError, Surface, load, set_threads
from pes_core.fragments import relaxed_side
from pes_core.modes import QUANTUM
from pes_data import InputError, Molecule, read_geometry
from pes_data.units import BOLTZMANN, KCAL_PER_MOL
from pes_qct import Conditions, merge, motion, read_collisions, run_trajectories
from pes_qct.initial import Reactants
from pes_qct.storage import write_collisions

H3 = "leps,H-H=109.458/0.7414/1.942,sato=0.145"
APART = np.array([[0, 0, 0], [0, 0, 0.74], [0, 0, 9.0]])
HOT = Conditions(collision_energy=1.0, b_max=2.0)


def h3():
    return load(H3).surface(Molecule.from_symbols("H H D"))


@pytest.fixture(scope="module")
def cd4(examples):
    frame = read_geometry(examples / "h-cd4.xyz")
    return load("pes2008").surface(frame.molecule), frame.positions


def drawn(surface, positions, count, **options):
    """Return the larger reactant's masses, arms, velocities and internal energies."""
    side, conditions = relaxed_side(surface, positions), replace(HOT, separation=30.0, **options)
    start = Reactants(surface, side, conditions).draw(conditions, count, np.random.default_rng(0))
    atoms = side.species[1].atoms
    masses = surface.molecule.masses[atoms]
    x, v = (
        a[:, atoms] - motion.centre(masses, a[:, atoms])[:, None]
        for a in (start.positions, start.velocities)
    )
    return masses, x, v, surface.energy(start.positions) - side.energy + motion.kinetic(masses, v)


def test_a_diatom_has_the_morse_level():
    masses, x, v, energies = drawn(h3(), APART, 500, state=(2, 0))
    depth = 109.458 * KCAL_PER_MOL
    omega = QUANTUM * 1.942 * np.sqrt(4 * depth / masses[0])
    np.testing.assert_allclose(energies, 2.5 * omega - (2.5 * omega) ** 2 / (4 * depth), rtol=2e-4)
    masses, x, v, _ = drawn(h3(), APART, 50, state=(0, 5))
    np.testing.assert_allclose(np.sum(motion.momentum(masses, x, v) ** 2, axis=1), 30 * QUANTUM**2)


def test_a_polyatom_has_its_energy_and_thermal_rotation(cd4):
    masses, x, v, energies = drawn(*cd4, 200)
    np.testing.assert_allclose(energies, 0.8979, rtol=1.2e-3)
    assert np.abs(motion.momentum(masses, x, v)).max() < 1e-12
    energies = drawn(*cd4, 4000, rotation=300.0)[3]
    assert energies.mean() - 0.8979 == pytest.approx(1.5 * BOLTZMANN * 300, rel=0.05)


class Dioxide(Surface):
    """A linear molecule, and an atom that it does not feel."""

    def _energy(self, batch):
        bonds = batch[:, [0, 2]] - batch[:, 1:2]
        return 50 * np.sum((np.linalg.norm(bonds, axis=2) - 1.16) ** 2, axis=1) + 2 * np.sum(
            bonds.sum(axis=1) ** 2, axis=1
        )


def test_a_linear_molecule_is_not_too_hot():
    surface = Dioxide(Molecule.from_symbols("O C O He"))
    positions = np.array([[0, 0, -1.16], [0, 1e-4, 0], [0, 0, 1.16], [9, 0, 0]])
    modes = relaxed_side(surface, positions).species[1].modes
    assert len(modes.quanta) == 4
    energies = drawn(surface, positions, 2000, rotation=300.0)[3]
    assert energies.mean() - modes.zero_point_energy == pytest.approx(BOLTZMANN * 300, rel=0.08)


def test_the_cross_section_of_hydrogen_and_methane(cd4):
    """A separate program gave 0.096, 0.063, 0.050 and 0.011 Å² from 50,000 trajectories."""
    done = run_trajectories(*cd4, Conditions(collision_energy=1.5), 10_000)
    expected = {
        "all": (0.096, 0.005),
        "diatom_zpe": (0.063, 0.004),
        "sum_zpe": (0.050, 0.004),
        "dzpe": (0.011, 0.002),
    }
    for weighting, (value, error) in expected.items():
        found, bar = done.cross_section(weighting)
        assert abs(found - value) < 3 * np.hypot(error, bar)
    assert done.channels == ["HD + CD3"] and done.counts()["drifting"] == 0
    # What the products hold above their zero-point energies is what was available.
    assert sum(mean for mean, _ in done.energy_partition("HD + CD3").values()) == pytest.approx(
        1.440, abs=0.003
    )
    forward, backward = done.distribution("angle_degrees", np.array([0, 90, 180]), "HD + CD3")[0]
    assert backward > forward


def test_threads_resuming_and_merging(tmp_path):
    try:
        set_threads(1)
        one = run_trajectories(h3(), APART, HOT, 2500)
        set_threads(2)
        run_trajectories(h3(), APART, HOT, 1200, path=tmp_path / "a.parquet")
        run_trajectories(h3(), APART, HOT, 2500, path=tmp_path / "a.parquet")
    finally:
        set_threads(None)
    assert read_collisions(tmp_path / "a.parquet").table.equals(one.table)
    wider = run_trajectories(h3(), APART, replace(HOT, seed=1, b_max=3.0), 2500)
    (a, da), (b, db), (both, bar) = (
        run.cross_section() for run in (one, wider, merge([one, wider]))
    )
    assert abs(a - b) < 3 * np.hypot(da, db) and abs(both - a) < 3 * da and bar < min(da, db)
    with pytest.raises(InputError, match="share a --seed"):
        merge([one, one])
    with pytest.raises(InputError, match="another collision energy"):
        run_trajectories(
            h3(), APART, replace(HOT, collision_energy=2.0), 10, path=tmp_path / "a.parquet"
        )


def test_a_thermal_rate_has_the_measured_size():
    """For D + H2 at 1500 K, measured rates are about 1e-11 cm³/s."""
    rate, error = run_trajectories(
        h3(), APART, Conditions(temperature=1500.0, b_max=2.5), 4000
    ).thermal_rate()
    assert 5e-12 < rate < 2.5e-11 and error < 0.2 * rate


def test_bad_runs_are_refused():
    for options, cause in (({"b_max": 0.5}, "still react"), ({"dt": 1.2}, "conserve energy")):
        with pytest.raises(ConvergenceError, match=cause):
            run_trajectories(h3(), APART, replace(HOT, **options), 500)
    with pytest.raises(InputError, match="two separate"):
        run_trajectories(h3(), APART * [1, 1, 0.1], HOT, 10)
    assert run_trajectories(h3(), APART, replace(HOT, collision_energy=0.05), 100).channels == []


def test_a_file_serves_one_surface(tmp_path):
    """The two have the same reactants, and differ only where these touch."""
    path = tmp_path / "a.parquet"
    other = load(H3.replace("0.145", "0.15")).surface(h3().molecule)
    first = run_trajectories(h3(), APART, HOT, 40, path=path)
    with pytest.raises(InputError, match="differ in surface"):
        merge([first, run_trajectories(other, APART, replace(HOT, seed=1), 40)])
    without_witnesses = {key: value for key, value in first.about.items() if key != "identity"}
    for about in (first.about, without_witnesses):
        write_collisions(path, replace(first, about=about))
        with pytest.raises(InputError, match="another surface"):
            run_trajectories(other, APART, HOT, 40, path=path)
        assert run_trajectories(h3(), APART, HOT, 40, path=path).table.equals(first.table)


def test_a_damaged_file_gets_a_message(tmp_path):
    path = tmp_path / "a.parquet"
    done = run_trajectories(h3(), APART, HOT, 20)
    for damaged in (
        replace(done, table=done.table.drop("weight_all")),
        replace(done, table=done.table.with_columns(b_a=np.nan)),
        replace(done, table=done.table[:0]),
        replace(done, about={"level": ""}),
        replace(done, about=done.about | {"identity": []}),
    ):
        write_collisions(path, damaged)
        before = path.read_bytes()
        with pytest.raises(InputError, match="is damaged"):
            run_trajectories(h3(), APART, HOT, 40, path=path)
        assert path.read_bytes() == before
