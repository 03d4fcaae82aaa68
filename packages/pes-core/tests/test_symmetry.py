import itertools

import numpy as np
import pytest

from pes_core import PermutationGroup
from pes_core.coordinates import Coordinate
from pes_core.symmetry import on_pairs
from pes_data import InputError
from pes_data.geometry import pair_distances


def test_like_atoms_give_every_permutation_among_them():
    numbers = np.array([8, 1, 8, 1, 1])
    expected = {p for p in itertools.permutations(range(5)) if all(numbers[list(p)] == numbers)}
    group = PermutationGroup.of_like(numbers)
    assert {tuple(p) for p in group} == expected
    assert sum(count for _, count in group.conjugacy_classes()) == len(group) == 12
    assert PermutationGroup.of_like([1] * 20).order == 2432902008176640000


def test_subgroups_and_intersections():
    mirror = PermutationGroup(4, [[1, 0, 3, 2]])
    assert (mirror.order, mirror.is_full, [1, 0, 2, 3] in mirror) == (2, False, False)
    assert (mirror & PermutationGroup.of_like("aabb")).order == 2
    assert (PermutationGroup.of_like("aabc") & mirror).order == 1
    assert (PermutationGroup.of_like("aaab") & PermutationGroup.of_like("abbb")).order == 2
    assert [2, 3, 0, 1] in mirror.relabelled(np.array([0, 2, 1, 3]))


def test_action_on_pairs():
    positions, order = np.random.default_rng(0).normal(size=(5, 3)), np.array([2, 0, 4, 1, 3])
    np.testing.assert_allclose(
        pair_distances(positions[order]), pair_distances(positions)[on_pairs(order)]
    )


def test_coordinates_agree_with_ase():
    from ase import Atoms

    atoms = Atoms("H4", np.random.default_rng(1).normal(size=(4, 3)))
    expected = {
        "0,1": atoms.get_distance(0, 1),
        "r(0, 1) - r(1, 2)": atoms.get_distance(0, 1) - atoms.get_distance(1, 2),
        "1,0,2": atoms.get_angle(1, 0, 2),
        "0,1,2,3": (atoms.get_dihedral(0, 1, 2, 3) + 180) % 360 - 180,
    }
    for text, value in expected.items():
        assert Coordinate.parse(text, 4)(atoms.positions) == pytest.approx(value)
    for text in ("0", "0,4", "1,1", "0,1-0,1,2", "w", "x4"):
        with pytest.raises(InputError):
            Coordinate.parse(text, 4)
