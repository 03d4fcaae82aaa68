"""A polynomial basis as a straight-line program."""

from dataclasses import dataclass, fields

import numpy as np

from pes_data import FloatArray, InputError, IntArray


@dataclass(frozen=True, eq=False)
class Basis:
    """Invariant terms in ascending degree, each an earlier term times one generator.

    A generator is a sum of monomials, and a monomial an earlier monomial times one pair's
    variable. Term 0 and monomial 0 are the constant 1. The terms span the same space as the orbit
    sums of MSA, but evaluate with one multiply-add each.
    """

    monomial_parent: IntArray
    monomial_pair: IntArray
    generator_start: IntArray  # generator g sums generator_monomials[start[g] : start[g + 1]]
    generator_monomials: IntArray
    term_parent: IntArray
    term_generator: IntArray

    @property
    def n_terms(self) -> int:
        return len(self.term_parent)

    @property
    def n_generators(self) -> int:
        return len(self.generator_start) - 1

    def arrays(self) -> dict[str, IntArray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def degrees(self) -> IntArray:
        """Return each term's total degree."""
        monomial = [0]
        for parent in self.monomial_parent[1:]:
            monomial.append(monomial[parent] + 1)
        generator = np.array(monomial)[self.generator_monomials[self.generator_start[:-1]]]
        term = [0]
        for parent, factor in zip(self.term_parent[1:], self.term_generator[1:]):
            term.append(term[parent] + generator[factor])
        return np.array(term)

    def generator_exponents(self, n_pairs: int) -> list[IntArray]:
        """Return each generator's monomials, as exponents (n_monomials, n_pairs)."""
        exponents = np.zeros((len(self.monomial_pair), n_pairs), dtype=np.int64)
        for monomial in range(1, len(exponents)):
            exponents[monomial] = exponents[self.monomial_parent[monomial]]
            exponents[monomial, self.monomial_pair[monomial]] += 1
        return np.split(exponents[self.generator_monomials], self.generator_start[1:-1])

    def values(self, y: FloatArray) -> FloatArray:
        """Return every term (n_terms, n) for variables (n_pairs, n), in plain NumPy."""
        monomials = _products(self.monomial_parent, y[self.monomial_pair])
        sums = np.add.reduceat(monomials[self.generator_monomials], self.generator_start[:-1])
        return _products(self.term_parent, sums[self.term_generator])

    def truncated(self, n_terms: int) -> "Basis":
        """Keep the first terms, and only the generators and monomials that they need."""
        n_generators = self.term_generator[:n_terms].max() + 1
        members = self.generator_monomials[: self.generator_start[n_generators]]
        return Basis(
            self.monomial_parent[: members.max() + 1],
            self.monomial_pair[: members.max() + 1],
            self.generator_start[: n_generators + 1],
            members,
            self.term_parent[:n_terms],
            self.term_generator[:n_terms],
        )

    def validate(self, n_pairs: int) -> None:
        """Check every index, because the kernels do not."""

        def within(indices: IntArray, limits: IntArray | int) -> bool:
            return bool(np.all((indices >= 0) & (indices < limits)))

        if not (
            all(a.ndim == 1 and a.dtype == np.int64 and a.size for a in self.arrays().values())
            and self.monomial_pair.shape == self.monomial_parent.shape
            and self.term_generator.shape == self.term_parent.shape
            and within(self.monomial_parent, np.maximum(np.arange(len(self.monomial_parent)), 1))
            and within(self.term_parent, np.maximum(np.arange(self.n_terms), 1))
            and within(self.monomial_pair, n_pairs)
            and within(self.term_generator, self.n_generators)
            and within(self.generator_monomials, len(self.monomial_parent))
            and self.generator_start[0] == 0
            and self.generator_start[-1] == len(self.generator_monomials)
            and np.all(np.diff(self.generator_start) > 0)
        ):
            raise InputError("holds a polynomial basis whose tables are inconsistent.")


def _products(parents: IntArray, factors: FloatArray) -> FloatArray:
    """Multiply the factors along each node's path to the root, doubling the reach each time."""
    factors[0] = 1.0
    while parents.any():
        factors *= factors[parents]
        parents = parents[parents]
    return factors
