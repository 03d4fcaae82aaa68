"""Table-driven Numba kernels: compiled once for all bases, with lanes across geometries."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pes_data import FloatArray, IntArray

Tables = tuple[IntArray, ...]  # the arrays of a Basis, in order
LANES = 32
_kernel: Any = njit(cache=True, nogil=True, fastmath={"contract"})


@_kernel
def polynomial(
    tables: Tables, coefficients: FloatArray, y: NDArray[Any], with_slopes: bool
) -> NDArray[Any]:
    """For variables y (n_pairs, n), real or complex, return the derivatives (if asked) by each
    and, in a last row, the value. Horner's rule runs up the tree of terms."""
    monomial_parent, monomial_pair, generator_start, members, term_parent, term_generator = tables
    n_pairs, n = y.shape
    n_monomials, n_generators, n_terms = (
        len(monomial_pair),
        len(generator_start) - 1,
        len(term_parent),
    )
    width = min(n, LANES)
    result = np.zeros((n_pairs + 1, n), y.dtype)
    monomials = np.ones((n_monomials, width), y.dtype)
    terms = np.ones((n_terms if with_slopes else 1, width), y.dtype)
    tails = np.empty((n_terms, width), y.dtype)
    for start in range(0, n, LANES):
        lanes = min(LANES, n - start)
        for m in range(1, n_monomials):
            parent, pair = monomial_parent[m], monomial_pair[m]
            for i in range(lanes):
                monomials[m, i] = monomials[parent, i] * y[pair, start + i]
        generators = np.zeros((n_generators, width), y.dtype)
        for g in range(n_generators):
            for k in range(generator_start[g], generator_start[g + 1]):
                m = members[k]
                for i in range(lanes):
                    generators[g, i] += monomials[m, i]
        for t in range(n_terms):
            for i in range(lanes):
                tails[t, i] = coefficients[t]
        for t in range(n_terms - 1, 0, -1):
            parent, g = term_parent[t], term_generator[t]
            for i in range(lanes):
                tails[parent, i] += generators[g, i] * tails[t, i]
        for i in range(lanes):
            result[n_pairs, start + i] = tails[0, i]
        if not with_slopes:
            continue
        by_generator = np.zeros((n_generators, width), y.dtype)
        for t in range(1, n_terms):
            parent, g = term_parent[t], term_generator[t]
            for i in range(lanes):
                terms[t, i] = terms[parent, i] * generators[g, i]
            for i in range(lanes):
                by_generator[g, i] += terms[parent, i] * tails[t, i]
        by_monomial = np.zeros((n_monomials, width), y.dtype)
        for g in range(n_generators):
            for k in range(generator_start[g], generator_start[g + 1]):
                m = members[k]
                for i in range(lanes):
                    by_monomial[m, i] += by_generator[g, i]
        for m in range(n_monomials - 1, 0, -1):
            parent, pair = monomial_parent[m], monomial_pair[m]
            for i in range(lanes):
                result[pair, start + i] += by_monomial[m, i] * monomials[parent, i]
            for i in range(lanes):
                by_monomial[parent, i] += by_monomial[m, i] * y[pair, start + i]
    return result


@_kernel
def _multiply(a: FloatArray, b: FloatArray, product: FloatArray) -> None:
    """Multiply values (row 0) that carry derivatives (the other rows)."""
    for i in range(a.shape[1]):
        product[0, i] = a[0, i] * b[0, i]
    for k in range(1, a.shape[0]):
        for i in range(a.shape[1]):
            product[k, i] = a[k, i] * b[0, i] + a[0, i] * b[k, i]


@_kernel
def fill_terms(tables: Tables, y: FloatArray, terms: FloatArray) -> None:
    """From variables and their derivatives (n_pairs, 1 + n_directions, n), fill in the same for
    every term. The caller sets `terms[0]`, which scales them all."""
    monomial_parent, monomial_pair, generator_start, members, term_parent, term_generator = tables
    _, depth, n = y.shape
    monomials = np.zeros((len(monomial_pair), depth, n))
    for i in range(n):
        monomials[0, 0, i] = 1.0
    for m in range(1, len(monomial_pair)):
        _multiply(monomials[monomial_parent[m]], y[monomial_pair[m]], monomials[m])
    generators = np.zeros((len(generator_start) - 1, depth, n))
    for g in range(len(generators)):
        for member in range(generator_start[g], generator_start[g + 1]):
            for k in range(depth):
                for i in range(n):
                    generators[g, k, i] += monomials[members[member], k, i]
    for t in range(1, len(term_parent)):
        _multiply(terms[term_parent[t]], generators[term_generator[t]], terms[t])


@_kernel
def eliminate(vector: NDArray[Any], rows: NDArray[Any], pivots: IntArray, prime: int) -> None:
    """Reduce `vector` (uint64) in place by echelon `rows` (uint32) with unit pivots."""
    modulus = np.uint64(prime)
    for r in range(len(rows)):
        factor = np.uint32(modulus - vector[pivots[r]] % modulus)
        for i in range(len(vector)):
            vector[i] += np.uint64(factor) * np.uint64(rows[r, i])
    for i in range(len(vector)):
        vector[i] %= modulus
