import numpy as np
import pytest

from pes_core import PermutationGroup, load
from pes_core.progress import silent
from pes_core.uncertainty import Functional
from pes_data import Dataset, Molecule
from pes_pip import fit_pip
from pes_pip.construction import build_basis
from pes_pip.separation import all_partings, separating_subspace

MOLECULE = Molecule.from_symbols("O H H H")


@pytest.mark.parametrize(("order", "connected"), [(3, 57), (4, 199), (5, 702)])
def test_the_counts_of_connected_terms(order, connected):
    group = PermutationGroup.of_like("CHHHHB")
    assert (
        len(
            separating_subspace(
                build_basis(group, order, silent), all_partings(group, []), False
            ).free
        )
        == connected
    )


def test_the_count_of_purified_terms():
    """PESPIP keeps 1838 of 2022 for H2O + OH; we keep the constant too."""
    basis = build_basis(PermutationGroup.of_like("OOHHH"), 7, silent)
    assert len(separating_subspace(basis, [np.array([1, 0, 1, 1, 0], bool)], True).free) == 1839


def frames(count, widest, seed=0):
    rng = np.random.default_rng(seed)
    positions = rng.normal([[0, 0, 0], [1, 0, 0], [0, 0, 1.2], [0, 1, 1.2]], 0.08, (count, 4, 3))
    positions[:, 2:, 2] += rng.uniform(0, widest, (count, 1))
    return Dataset.from_arrays(
        MOLECULE, positions, *load("morse").surface(MOLECULE).energy_and_forces(positions)
    )


def test_fragments_in_the_data_make_the_fit_separate():
    options = {"order": 5, "weights": "none", "holdout": 0}
    assert (
        fit_pip(frames(300, 2), **options).free_terms
        == fit_pip(frames(300, 9), separable=False, **options).free_terms
    )
    surface = fit_pip(frames(300, 9), **options).model.surface(MOLECULE)
    left, right = (np.array([[[0, 0, z], [r, 0, z]] for r in (0.92, 1.08)]) for z in (0, 200))
    apart = np.array([[np.vstack([a, b]) for b in right] for a in left])
    energies = surface.energy(apart)
    assert abs(energies[0, 0] + energies[1, 1] - energies[0, 1] - energies[1, 0]) < 1e-10
    assert np.ptp(energies) > 0.01 and not surface.outside(apart).any()


def test_extending_a_fit_equals_fitting_it_all_and_its_variance_falls():
    first, more = frames(100, 9), frames(100, 9, 1).with_columns(fit_weight=3.0)
    options = {"order": 4, "weights": "none", "holdout": 0}
    fit, test = fit_pip(first, **options), frames(5, 9, 2).positions
    gap = Functional(test[:2], np.array([1.0, -1]), np.zeros((2, 4, 3)))
    before = fit.covariance().variance(gap) / fit.covariance().label_noise[0] ** 2
    fit = fit.extended(more)
    whole = fit_pip(Dataset.concatenate([first, more]), **options)
    np.testing.assert_allclose(
        *(f.model.surface(MOLECULE).energy(test) for f in (fit, whole)), atol=1e-6
    )
    assert fit.covariance().variance(gap) / fit.covariance().label_noise[0] ** 2 < before / 3
