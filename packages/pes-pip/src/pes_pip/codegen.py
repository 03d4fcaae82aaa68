"""Prints a basis as straight-line LLVM vector code, with one geometry in each lane.

The code depends on the basis and the kind of variable alone. Coefficients and atom order are data:

    void evaluate(double *positions, int64 n_frames, int64 *atom_order, double *parameters,
                  double *energies, double *forces)

`parameters` holds 1/a, the variables' scales, their offsets, and the coefficients.
"""

import math
import struct
from collections import defaultdict

from pes_data.geometry import atom_pairs
from pes_pip.basis import Basis
from pes_pip.variables import KINDS

_EXP_DEGREE = 12  # on |x| ≤ ln 2 / 2 the next Taylor term is 2e-16
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves the rounded, biased exponent in the low bits


class _Emitter:
    """Writes instructions on vectors of doubles. A value is its name in the code."""

    def __init__(self, lanes: int) -> None:
        self.lanes, self.vector = lanes, f"<{lanes} x double>"
        self.lines: list[str] = []
        self.one = self.constant(1.0)

    def emit(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def constant(self, value: float) -> str:
        return "<" + ", ".join([f"double 0x{struct.pack('>d', value).hex()}"] * self.lanes) + ">"

    def binary(self, operation: str, a: str, b: str) -> str:
        return self.emit(f"{operation} {self.vector} {a}, {b}")

    def call(self, intrinsic: str, *arguments: str) -> str:
        listed = ", ".join(f"{self.vector} {argument}" for argument in arguments)
        return self.emit(f"call {self.vector} @llvm.{intrinsic}.v{self.lanes}f64({listed})")

    def times(self, a: str, b: str, plus: str | None = None) -> str:
        """Return a · b + plus."""
        if self.one in (a, b):
            other = b if a == self.one else a
            return other if plus is None else self.binary("fadd", other, plus)
        return self.binary("fmul", a, b) if plus is None else self.call("fmuladd", a, b, plus)

    def address(self, base: str, index: int | str) -> str:
        return self.emit(f"getelementptr double, ptr {base}, i64 {index}")

    def parameter(self, index: int) -> str:
        value = self.emit(f"load double, ptr {self.address('%parameters', index)}")
        first = self.emit(f"insertelement {self.vector} poison, double {value}, i32 0")
        mask = f"<{self.lanes} x i32> zeroinitializer"
        return self.emit(f"shufflevector {self.vector} {first}, {self.vector} poison, {mask}")

    def gather(self, addresses: list[str]) -> str:
        vector = "poison"
        for lane, address in enumerate(addresses):
            value = self.emit(f"load double, ptr {address}")
            vector = self.emit(f"insertelement {self.vector} {vector}, double {value}, i32 {lane}")
        return vector

    def scatter(self, vector: str, addresses: list[str]) -> None:
        for lane, address in enumerate(addresses):
            value = self.emit(f"extractelement {self.vector} {vector}, i32 {lane}")
            self.lines.append(f"store double {value}, ptr {address}")

    def exp2(self, x: str) -> str:
        """Return 2^x for x ≤ 0, keeping NaN."""
        floor, integers = self.constant(-1000.0), f"<{self.lanes} x i64>"
        tiny = self.binary("fcmp olt", x, floor)
        x = self.emit(
            f"select <{self.lanes} x i1> {tiny}, {self.vector} {floor}, {self.vector} {x}"
        )
        shifted = self.binary("fadd", x, self.constant(_ROUNDER))
        fraction = self.binary("fsub", x, self.binary("fsub", shifted, self.constant(_ROUNDER)))
        taylor = [
            self.constant(math.log(2) ** k / math.factorial(k)) for k in range(_EXP_DEGREE + 1)
        ]
        series = taylor.pop()
        while taylor:
            series = self.times(series, fraction, taylor.pop())
        bits = self.emit(f"bitcast {self.vector} {shifted} to {integers}")
        bits = self.emit(f"shl {integers} {bits}, <{', '.join(['i64 52'] * self.lanes)}>")
        return self.times(series, self.emit(f"bitcast {integers} {bits} to {self.vector}"))


class _Kernel(_Emitter):
    """The body that evaluates one vector of geometries."""

    def __init__(
        self, basis: Basis, kind: str, n_atoms: int, lanes: int, with_forces: bool
    ) -> None:
        super().__init__(lanes)
        self._basis, self._n_atoms, self._with_forces = basis, n_atoms, with_forces
        self._pairs = list(zip(*(atoms.tolist() for atoms in atom_pairs(n_atoms))))
        # Lanes past the end repeat the last frame, so no code is needed for a remainder.
        self._frames = [
            self.emit(
                f"call i64 @llvm.smin.i64(i64 {self.emit(f'add i64 %first, {lane}')}, i64 %last)"
            )
            for lane in range(lanes)
        ]
        self._variables(kind)
        self._generators()
        self._children = defaultdict(list)
        for term in range(1, basis.n_terms):
            self._children[int(basis.term_parent[term])].append(term)
        self._by_generator: dict[int, str] = {}
        energy = self._horner(0, self.one)
        self.scatter(energy, [self.address("%energies", frame) for frame in self._frames])
        if with_forces:
            self._forces(self._by_variable())

    def _coordinate_addresses(self, base: str) -> list[list[list[str]]]:
        """Return addresses by the model's atom, axis and lane."""
        rows = [
            self.address(base, self.emit(f"mul i64 {frame}, {3 * self._n_atoms}"))
            for frame in self._frames
        ]
        addresses = []
        for atom in range(self._n_atoms):
            index = self.emit(f"load i64, ptr {self.address('%order', atom)}")
            column = self.emit(f"mul i64 {index}, 3")
            starts = [self.address(row, column) for row in rows]
            addresses.append([[self.address(start, axis) for start in starts] for axis in range(3)])
        return addresses

    def _variables(self, kind: str) -> None:
        decays, divides = KINDS[kind]
        atoms = [list(map(self.gather, atom)) for atom in self._coordinate_addresses("%positions")]
        rate = self.parameter(0)
        binary_rate = self.times(rate, self.constant(-1 / math.log(2)))
        self._y, self._bonds, self._pulls = [], [], []
        for pair, (i, j) in enumerate(self._pairs):
            x, y, z = bond = [self.binary("fsub", a, b) for a, b in zip(atoms[i], atoms[j])]
            distance = self.call("sqrt", self.times(x, x, self.times(y, y, self.times(z, z))))
            inverse = self.binary("fdiv", self.one, distance)
            value, fall = self.parameter(1 + pair), rate
            if decays:
                value = self.times(value, self.exp2(self.times(distance, binary_rate)))
            if divides:
                value = self.times(value, inverse)
                fall = self.binary("fadd", rate, inverse) if decays else inverse
            self._y.append(self.binary("fadd", value, self.parameter(1 + len(self._pairs) + pair)))
            self._bonds.append(bond)
            self._pulls.append(self.times(self.times(value, fall), inverse))  # −(dy/dr) / r

    def _generators(self) -> None:
        basis = self._basis
        self._monomials = {0: self.one}
        self._g = []
        for start, stop in zip(basis.generator_start, basis.generator_start[1:]):
            total = None
            for m in basis.generator_monomials[start:stop]:
                parent = self._monomial(basis.monomial_parent[m])
                total = self.times(
                    parent, self._y[basis.monomial_pair[m]] if m else self.one, total
                )
            self._g.append(str(total))

    def _monomial(self, m: int) -> str:
        if m not in self._monomials:
            parent = self._monomial(self._basis.monomial_parent[m])
            self._monomials[m] = self.times(parent, self._y[self._basis.monomial_pair[m]])
        return self._monomials[m]

    def _horner(self, term: int, value: str) -> str:
        """Return the sum over a term's subtree, divided by the term, whose own value is `value`."""
        total = self.parameter(1 + 2 * len(self._pairs) + term)
        # Leaves first: their short work overlaps the longer chains of the branches.
        for child in reversed(self._children.get(term, [])):
            g = int(self._basis.term_generator[child])
            needed = self._with_forces and child in self._children
            tail = self._horner(child, self.times(value, self._g[g]) if needed else self.one)
            total = self.times(self._g[g], tail, total)
            if self._with_forces:
                self._by_generator[g] = self.times(value, tail, self._by_generator.get(g))
        return total

    def _by_variable(self) -> dict[int, str]:
        basis = self._basis
        by_monomial: dict[int, str] = {}
        for g, slope in self._by_generator.items():
            for m in basis.generator_monomials[
                basis.generator_start[g] : basis.generator_start[g + 1]
            ]:
                by_monomial[m] = self.times(self.one, slope, by_monomial.get(m))
        by_pair: dict[int, str] = {}
        for m in range(len(basis.monomial_parent) - 1, 0, -1):
            if m in by_monomial:
                parent, pair = basis.monomial_parent[m], basis.monomial_pair[m]
                by_pair[pair] = self.times(
                    by_monomial[m], self._monomial(parent), by_pair.get(pair)
                )
                by_monomial[parent] = self.times(
                    by_monomial[m], self._y[pair], by_monomial.get(parent)
                )
        return by_pair

    def _forces(self, by_pair: dict[int, str]) -> None:
        forces = [[self.constant(0.0)] * 3 for _ in range(self._n_atoms)]
        for pair, slope in by_pair.items():
            push = self.times(slope, self._pulls[pair])
            for atom, strength in zip(
                self._pairs[pair], (push, self.emit(f"fneg {self.vector} {push}"))
            ):
                forces[atom] = [
                    self.times(strength, *both) for both in zip(self._bonds[pair], forces[atom])
                ]
        for force, addresses in zip(forces, self._coordinate_addresses("%forces")):
            for component, lanes in zip(force, addresses):
                self.scatter(component, lanes)


def llvm_source(basis: Basis, kind: str, n_atoms: int, lanes: int, with_forces: bool) -> str:
    kernel = _Kernel(basis, kind, n_atoms, lanes, with_forces)
    vector, body = kernel.vector, "\n  ".join(kernel.lines)
    data = "ptr %order, ptr %parameters, ptr %energies, ptr %forces"
    return f"""
declare {vector} @llvm.fmuladd.v{lanes}f64({vector}, {vector}, {vector})
declare {vector} @llvm.sqrt.v{lanes}f64({vector})
declare i64 @llvm.smin.i64(i64, i64)

define internal void @one_vector(ptr %positions, i64 %first, i64 %last, {data})
    noinline nounwind "probe-stack"="inline-asm" {{
  {body}
  ret void
}}

define void @evaluate(ptr %positions, i64 %n_frames, {data}) nounwind {{
entry:
  %last = sub i64 %n_frames, 1
  br label %loop
loop:
  %first = phi i64 [0, %entry], [%next, %loop]
  call void @one_vector(ptr %positions, i64 %first, i64 %last, {data})
  %next = add i64 %first, {lanes}
  %more = icmp slt i64 %next, %n_frames
  br i1 %more, label %loop, label %done
done:
  ret void
}}
"""
