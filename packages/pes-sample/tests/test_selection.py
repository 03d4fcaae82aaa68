import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_core import PermutationGroup, load
from pes_core.uncertainty import Functional, Probes
from pes_data import Dataset, InputError, Molecule
from pes_gdml.pair_triple import PairTriple
from pes_sample import (
    modes_along,
    sample_around_path,
    select_by_disagreement,
    select_by_variance,
    select_farthest,
)
from pes_sample.lookup import find_among, in_order_of

WATER = Molecule.from_symbols("O H H")
SURFACE = load("morse").surface(WATER)
PATH = np.array([[[0, 0, 0], [r, 0, 0], [0, 1, 0]] for r in np.linspace(0.8, 1.4, 7)])
POOL = sample_around_path(PATH, modes_along(SURFACE, PATH), 60).positions


def test_a_pool_covers_its_path():
    on = sample_around_path(PATH, modes_along(SURFACE, PATH), 500, widths=[0])
    np.testing.assert_allclose(
        on.positions[:, 1, 0], 0.8 + 0.6 * on.columns["path_share"].astype(float)
    )
    assert len(np.unique(on.positions, axis=0)) == len(on) > 350
    assert 0.003 < np.std(POOL[:, 2, 1]) < 0.05


def test_farthest_sees_through_rotations_and_permutations():
    turn = Rotation.from_rotvec([1, 2, 3]).as_matrix()
    disguised = PATH[:1, [0, 2, 1]] @ turn + 5
    chosen = select_farthest(
        np.vstack([disguised, PATH[1:]]), 7, PATH[:1], PermutationGroup.of_like("OHH")
    )
    assert chosen[[0, 1, -1]].tolist() == [6, 3, 0]
    with pytest.raises(InputError):
        select_farthest(PATH, 8)


def test_each_pick_is_the_best_by_brute_force():
    family = PairTriple(PermutationGroup(3), PATH[0])
    data = Dataset.from_arrays(WATER, POOL[:2], *SURFACE.energy_and_forces(POOL[:2]))
    covariance = family.fit(data, tune=False)[0].covariance(WATER)
    target = Functional(PATH[[0, 3, 6]], np.array([1.0, -2, 1]), 0.1 * np.eye(3)[[[0, 1, 2]] * 3])
    probes = Probes.of_labels(POOL, with_forces=True)
    joint = covariance.between(probes, probes)
    joint += np.diag(np.tile(np.repeat(covariance.label_noise, [1, 3]) ** 2, len(POOL)))
    shared = covariance.between(probes, target.probes) @ target.row_weights

    def gain(frames):
        rows = (4 * np.array(frames)[:, None] + np.arange(4)).ravel()
        return shared[rows] @ np.linalg.solve(joint[np.ix_(rows, rows)], shared[rows])

    expected = []
    for _ in range(3):
        expected.append(
            max(set(range(len(POOL))) - set(expected), key=lambda i: gain([*expected, i]))
        )
    assert select_by_variance(covariance, probes, [target], 3).tolist() == expected
    assert gain(expected) < covariance.variance(target)
    assert set(select_by_disagreement(covariance, POOL, len(POOL))[-2:]) == {0, 1}


def test_labels_from_elsewhere_are_recognised():
    turned = (PATH @ Rotation.from_rotvec([1, 2, 3]).as_matrix()).round(4)
    assert find_among(PATH[[4, 0]], turned[1:]).tolist() == [3, -1]
    theirs = Dataset.from_arrays(WATER.reordered([2, 1, 0]), turned[:, ::-1], -np.arange(7.0))
    assert find_among(PATH, in_order_of(theirs, WATER, PATH[-1]).positions).tolist() == list(
        range(7)
    )
