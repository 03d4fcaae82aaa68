import itertools
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

torch = pytest.importorskip("torch")

from pes_core import DoubtWarning, PermutationGroup, load, prediction_errors  # noqa: E402
from pes_data import Dataset, Molecule  # noqa: E402
from pes_data.ase_atoms import to_atoms  # noqa: E402
from pes_nn import Invariants, Recipe, fit_network  # noqa: E402
from pes_nn.error_estimate import Described, Novelty  # noqa: E402
from pes_nn.wall import wall_energies  # noqa: E402

KINDS = ["mace", "allegro", "schnet", "physnet", "pipnn"]
WATER = Molecule([8, 1, 1])
SHAPE = np.array([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]])
# The pairs are O–H, O–H and H–H.
INPUTS = Invariants(
    PermutationGroup.of_like(WATER.numbers),
    [np.array([[1, 0, 0], [0, 1, 0]]), np.array([[0, 0, 1]]), np.array([[1, 1, 0]])],
)


def frames(count, width=0.04, molecule=WATER, shape=SHAPE):
    positions = shape + np.random.default_rng(count).normal(0, width, (count, 3, 3))
    labels = load("morse").surface(WATER).energy_and_forces(positions)
    return Dataset.from_arrays(molecule, positions, *labels)


@cache
def trained(kind):
    sizes = None if kind in ("mace", "pipnn") else {"features": 16}
    recipe = Recipe(epochs=60 if kind == "pipnn" else 12, batch=20)
    options = {"invariants": INPUTS} if kind == "pipnn" else {"validation": frames(60)}
    return fit_network(frames(200), kind, sizes=sizes, recipe=recipe, holdout=0, **options).model


@pytest.mark.parametrize("kind", KINDS)
def test_the_expected_errors_are_those_that_are_found(kind):
    alike, hot = (prediction_errors(trained(kind), frames(300, width)) for width in (0.04, 0.12))
    assert 0.7 < alike.error_over_expected < 1.5
    assert 0.5 < hot.error_over_expected < 2.5 and hot.force_mae > 3 * alike.force_mae
    assert alike.doubtful.mean() < 0.1
    is_bad = hot.force_errors > 2 * alike.force_errors.max()
    assert is_bad.sum() > 10 and hot.doubtful[is_bad].mean() > 0.9


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=5, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 2**16), st.permutations(range(3)))
def test_doubt_follows_the_atoms_and_leaves_the_forces_alone(kind, seed, order):
    rng = np.random.default_rng(seed)
    x = SHAPE + rng.normal(0, 0.06, (4, 3, 3))
    moved = x[:, order] @ Rotation.from_quat(rng.normal(size=4)).as_matrix() + 3
    surface = trained(kind).surface(WATER)
    other = trained(kind).surface(WATER.reordered(np.array(order)), SHAPE[order])
    plain = surface.energy_and_forces(x)
    errors = surface.doubt(x).force_errors
    for before, after in zip(plain, surface.energy_and_forces(x)):
        np.testing.assert_allclose(after, before, rtol=0, atol=1e-11)
    np.testing.assert_allclose(other.doubt(moved).force_errors, errors[:, order], rtol=1e-3)
    np.testing.assert_allclose(surface.doubt(x[1]).force_errors, errors[1], rtol=1e-3)
    assert np.abs(surface.energy_and_forces(x[0])[1] - plain[1][0]).max() < 1e-10


def test_novelty_is_the_mahalanobis_distance():
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 4))
    kinds = np.arange(30) % 2
    described = Described(
        torch.tensor(slopes, dtype=torch.float32), kinds, np.array([30]), None, None
    )
    novelty = Novelty.of([described], 2)
    for left_out, others in ((False, slopes[::2]), (True, slopes[2::2])):
        square = slopes[0] @ np.linalg.solve(others.T @ others / 15, slopes[0])
        assert novelty(described, left_out)[0] == pytest.approx(np.sqrt(square / 4), rel=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_no_close_contact_is_a_hole(kind):
    surface = trained(kind).surface(WATER)
    onsets = trained(kind).composition.onsets
    for moving, fixed in itertools.permutations(range(3), 2):
        onset = onsets[int(moving == 0), int(fixed == 0)]
        line = (SHAPE[moving] - SHAPE[fixed]) / np.linalg.norm(SHAPE[moving] - SHAPE[fixed])
        x = np.tile(SHAPE, (60, 1, 1))
        x[:, moving] = SHAPE[fixed] + np.linspace(onset, 0.05, 60)[:, None] * line
        energies, forces = surface.energy_and_forces(x)
        assert energies.min() > surface.energy(SHAPE) - 0.5
        assert energies[-1] > energies[0] + 100 and surface.outside(x[1:]).all()
        step = 1e-6 * np.eye(3)[moving][:, None] * line
        slopes = (surface.energy(x + step) - surface.energy(x - step)) / 2e-6
        np.testing.assert_allclose(-forces[:, moving] @ line, slopes, rtol=1e-5, atol=1e-5)


def test_the_wall_is_the_screened_repulsion_of_the_nuclei():
    """For two carbon atoms, against the universal function as it is usually printed."""
    lengths = torch.tensor([0.7, 0.9, 1.9, 2.0, 2.5], dtype=torch.float64)
    energies = wall_energies(lengths, torch.tensor(2.0), torch.full((2, 5), 6.0)).numpy()
    x = np.array([0.7, 0.9]) / (0.8854 * 0.529177 / (2 * 6**0.23))
    screening = 0.1818 * np.exp(-3.2 * x) + 0.5099 * np.exp(-0.9423 * x)
    screening += 0.2802 * np.exp(-0.4029 * x) + 0.02817 * np.exp(-0.2016 * x)
    exact = 14.3996 * 36 * screening / [0.7, 0.9]
    assert energies[0] - energies[1] == pytest.approx(exact[0] - exact[1], rel=1e-3)
    assert energies[2] > 0 and not energies[3:].any()


def test_a_distant_ion_is_flagged():
    cation = Molecule([8, 1, 1], charge=1)
    data = Dataset.concatenate([frames(100), frames(101, molecule=cation)])
    model = fit_network(data, "schnet", sizes={"features": 8}, recipe=Recipe(epochs=2)).model
    apart = np.vstack([SHAPE, SHAPE + 60])
    assert not model.surface(cation).doubt(SHAPE).is_doubtful
    assert model.surface(Molecule([8, 1, 1] * 2, charge=1)).doubt(apart).is_doubtful
    assert not trained("schnet").surface(Molecule([8, 1, 1] * 2)).doubt(apart).is_doubtful


def test_fine_tuning_keeps_the_range_of_its_start(tmp_path):
    start = trained("schnet")
    narrow = frames(40, 0.002, shape=0.8 * SHAPE)
    fit_network(narrow, "schnet", start=start, recipe=Recipe(epochs=2)).model.save(tmp_path / "m")
    tuned = load(tmp_path / "m")
    doubt = tuned.surface(WATER).doubt([0.8 * SHAPE, SHAPE, 2 * SHAPE])
    assert doubt.is_outside.tolist() == [False, False, True]
    assert doubt.is_doubtful.tolist() == [False, True, True]
    assert tuned.composition.onsets[0, 1] < 0.8 * 0.96 * 0.85


def test_a_fit_to_energies_alone_doubts_without_errors():
    data = frames(200)
    data = replace(data, atom_forces=np.nan * data.atom_forces)
    model = fit_network(data, "schnet", sizes={"features": 8}, recipe=Recipe(epochs=2)).model
    doubt = model.surface(WATER).doubt([SHAPE, 1.5 * SHAPE])
    assert doubt.force_errors is None and doubt.is_doubtful.tolist() == [False, True]


def test_the_calculator_shows_the_errors_and_warns():
    atoms = to_atoms(WATER, SHAPE)
    atoms.calc = trained("mace").calculator()
    with warnings.catch_warnings(action="error", category=DoubtWarning):
        errors = atoms.calc.get_property("force_errors", atoms)
    np.testing.assert_allclose(errors, trained("mace").surface(WATER).doubt(SHAPE).force_errors)
    atoms.positions *= 1.5
    with pytest.warns(DoubtWarning, match="outside the data"):
        atoms.get_forces()


@pytest.mark.parametrize("kind", KINDS)
def test_a_broken_bond_is_outside_however_far_the_atom_has_gone(kind):
    broken = np.tile(SHAPE, (4, 1, 1))
    broken[:, 1, 0] = [1.8, 3, 5, 60]
    doubt = trained(kind).surface(WATER).doubt(broken)
    assert doubt.is_outside.all() and doubt.force_errors.max() <= 10


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_lone_atom_is_outside(kind):
    assert trained(kind).surface(Molecule([1])).outside(np.zeros((1, 3)))


def test_only_formulas_that_the_data_add_up_to_have_a_zero_of_energy():
    model = trained("mace")
    dimer = Molecule([8, 1, 1] * 2)
    assert not model.surface(dimer).doubt(np.vstack([SHAPE, SHAPE + 20])).is_doubtful
    coverage = model.estimate.coverage
    peroxide = np.array([1, 1, 0, 0])
    assert coverage.doubt(peroxide, coverage.reaches[peroxide][None]).is_doubtful.all()
