import pickle

import numpy as np
import pytest

from pes_core import load
from pes_core.uncertainty import Functional, has_variance, variants_of
from pes_data import Dataset, Molecule
from pes_gdml import GdmlModel, evidence, fit_gdml, neighbours
from pes_gdml.posterior import Posterior
from pes_gdml.process import Process

MOLECULE = Molecule.from_symbols("N H H H")
AMMONIA = np.array([[0, 0, 0.3], [0.94, 0, -0.1], [-0.47, 0.81, -0.1], [-0.47, -0.81, -0.1]])
MORSE = load("morse,length=1.3").surface(MOLECULE)
ORDER = [3, 0, 2, 1]
REORDERED = MOLECULE.reordered(ORDER)


def labelled(count):
    positions = AMMONIA + np.random.default_rng(0).normal(0, 0.06, (count, 4, 3))
    return Dataset.from_arrays(MOLECULE, positions, *MORSE.energy_and_forces(positions))


def local_functional():
    """An energy gap and some forces, with the atoms in `ORDER`."""
    rng = np.random.default_rng(1)
    positions = rng.normal(AMMONIA, 0.03, (2, 4, 3))[:, ORDER]
    return Functional(positions, np.array([1.0, -1.0]), rng.normal(0, 0.03, (2, 4, 3)))


def exact_variance(model, functional):
    process = Process(model.expansion.kernel, *model.evidence)
    return Posterior(process, np.argsort(ORDER)).variance(functional)


@pytest.mark.parametrize(
    "options", [{}, {"labels": "energies"}, {"length_scale": 2.0, "regularisation": 1e-8}]
)
def test_a_large_model_bounds_its_variance_by_the_nearest_labels(options, monkeypatch):
    model = fit_gdml(labelled(330), max_rows=300, holdout=0, **options).model
    functional = local_functional()
    exact = exact_variance(model, functional)
    assert model.covariance(REORDERED).variance(functional) == pytest.approx(exact, rel=1e-3)

    sizes = []

    def counted(kernel, labels, noise):
        sizes.append(len(labels.values))
        return Process(kernel, labels, noise)

    monkeypatch.setattr(evidence, "EXACT_UP_TO_ROWS", 200)
    monkeypatch.setattr(neighbours, "NEAR_ROWS", 200)
    monkeypatch.setattr(evidence, "Process", counted)
    covariance = pickle.loads(pickle.dumps(model)).covariance(REORDERED)
    bound = covariance.variance(functional)
    assert exact < bound < 9 * exact
    assert covariance.variance(2 * functional) == pytest.approx(4 * bound, rel=1e-3)
    assert len(sizes) == 1 and 190 < sizes[0] <= 200


@pytest.mark.parametrize("kernel", ["matern9", "gaussian", "pair-triple", "sgdml"])
def test_variants_scatter_as_the_posterior_says(kernel):
    model = fit_gdml(labelled(12), kernel=kernel, holdout=0).model
    functional, variants = local_functional(), variants_of(model, REORDERED, None, 150)
    changes = np.array([functional(v) for v in variants]) - functional(model.surface(REORDERED))
    deviation = exact_variance(model, functional) ** 0.5
    assert np.sqrt(np.mean(changes**2)) == pytest.approx(deviation, rel=0.25)

    variant, positions = variants[0], functional.positions[0]
    assert variant.energy(positions[[2, 1, 0, 3]]) == pytest.approx(variant.energy(positions))
    step = 1e-4 * np.random.default_rng(0).normal(size=(4, 3))
    energies, forces = variant.energy_and_forces([positions + step, positions - step, positions])
    assert energies[1] - energies[0] == pytest.approx(2 * np.sum(forces[2] * step), rel=1e-3)
    curvature = 2 * variant.hessian(positions) @ step.ravel()
    np.testing.assert_allclose((forces[1] - forces[0]).ravel(), curvature, atol=1e-6)


def test_a_model_without_labels_has_no_variance():
    model = fit_gdml(labelled(5), length_scale=2.0, holdout=0).model
    imported = GdmlModel(model.training, model.expansion, None)
    assert has_variance(model) and not has_variance(imported)
    assert variants_of(imported, MOLECULE, None, 3) == []
