import itertools

import numpy as np
import pytest

from pes_core import PermutationGroup
from pes_core.symmetry import on_pairs
from pes_data import InputError
from pes_pip import build_basis, count_terms
from pes_pip.tables import fill_terms

SIZES = {  # orders 2 to 8
    "AAB": [7, 13, 22, 34, 50, 70, 95],
    "AAABB": [15, 48, 139, 364, 889, 2022, 4343],
    "AAAAB": [10, 30, 83, 208, 495, 1101, 2327],
    "AAAAAB": [10, 32, 101, 299, 849, 2290, 5901],
    "AABBC": [28, 102, 323, 904, 2304, 5416, 11910],
    "AAAABB": [16, 57, 194, 609, 1810, 5056, 13375],
    "AAAABBBCC": [47, 281, 1597, 8606, 44340, 217513, 1014885],
}


@pytest.mark.parametrize("atoms", SIZES)
def test_sizes(atoms):
    group = PermutationGroup.of_like(atoms)
    assert [count_terms(group, order) for order in range(2, 9)] == SIZES[atoms]
    assert build_basis(group, 5).n_terms == SIZES[atoms][3]


@pytest.mark.parametrize(
    "group",
    [
        PermutationGroup.of_like("AA"),
        PermutationGroup.of_like("ABC"),
        PermutationGroup.of_like("ABABA"),
        PermutationGroup.of_like("AAAA"),
        PermutationGroup(4, [[1, 0, 3, 2]]),
        PermutationGroup(4, [[1, 2, 0, 3]]),
    ],
)
def test_the_span_is_that_of_the_orbit_sums(group):
    order, moves = 4, on_pairs(np.array(group))
    n_pairs = moves.shape[1]
    y = np.random.default_rng(0).uniform(-1, 1, (n_pairs, 600))
    orbits = {
        frozenset(tuple(sorted(move[list(monomial)])) for move in moves)
        for degree in range(order + 1)
        for monomial in itertools.combinations_with_replacement(range(n_pairs), degree)
    }
    sums = np.array([sum(y[list(monomial)].prod(axis=0) for monomial in orbit) for orbit in orbits])
    basis = build_basis(group, order)
    terms = np.ones((basis.n_terms, 1, 600))
    fill_terms(tuple(basis.arrays().values()), y[:, None, :].copy(), terms)
    rank = np.linalg.matrix_rank
    assert basis.n_terms == len(orbits) == rank(terms[:, 0]) == rank(np.vstack([terms[:, 0], sums]))


def test_a_huge_basis_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"1,014,885 terms.*Order \d has"):
        build_basis(PermutationGroup.of_like("AAAABBBCC"), 8)
