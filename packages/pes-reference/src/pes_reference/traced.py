"""Compiles an energy formula, with its gradient, to vector code with one geometry in each lane.

The formula is ordinary Python on `Value`s. Running it once emits LLVM instructions and a tape,
from which the reverse sweep is emitted. Every lane runs the same instructions, so a geometry's
result does not depend on its place in a batch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
_VECTOR, _INTEGERS = (ir.VectorType(kind, LANES) for kind in (ir.DoubleType(), ir.IntType(64)))
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves the rounded, biased exponent in the low bits
_EXP2 = [math.log(2) ** k / math.factorial(k) for k in range(13)]
# arcsin(x) / x in x², for |x| ≤ sin(π/8): the next term is below 1e-17.
_ARCSIN = [math.comb(2 * k, k) / (4**k * (2 * k + 1)) for k in range(18)]

Slope = Callable[[], "Value | float"]


class Value:
    """Eight numbers. `sources` pair each input with the derivative by it, emitted on demand."""

    def __init__(self, builder: Any, code: Any, *sources: tuple["Value | float", Slope]) -> None:
        self.builder, self.code = builder, code
        self.sources = [(v, slope) for v, slope in sources if isinstance(v, Value) and v.varies]
        self.varies: bool = bool(self.sources)
        builder.tape.append(self)

    def _code(self, other: "Value | float") -> Any:
        return other.code if isinstance(other, Value) else _VECTOR([float(other)] * LANES)

    def _binary(self, name: str, other: "Value | float") -> Any:
        return getattr(self.builder, name)(self.code, self._code(other), flags=["contract"])

    def _call(self, name: str) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(
            self.builder.module, kind, f"llvm.{name}.v{LANES}f64"
        )
        return self.builder.call(function, [self.code])

    def _below(self, limit: float, then: "Value | float", otherwise: "Value | float") -> "Value":
        test = self.builder.fcmp_ordered("<", self.code, self._code(limit))
        return Value(
            self.builder, self.builder.select(test, self._code(then), self._code(otherwise))
        )

    def _series(self, coefficients: Sequence[float]) -> "Value":
        total = self * coefficients[-1]
        for coefficient in coefficients[-2:0:-1]:
            total = (total + coefficient) * self
        return total + coefficients[0]

    def __add__(self, other: "Value | float") -> "Value":
        return Value(
            self.builder, self._binary("fadd", other), (self, lambda: 1.0), (other, lambda: 1.0)
        )

    def __sub__(self, other: "Value | float") -> "Value":
        return Value(
            self.builder, self._binary("fsub", other), (self, lambda: 1.0), (other, lambda: -1.0)
        )

    def __mul__(self, other: "Value | float") -> "Value":
        return Value(
            self.builder, self._binary("fmul", other), (self, lambda: other), (other, lambda: self)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Value":
        return self * -1.0

    def __rsub__(self, other: float) -> "Value":
        return -self + other

    def __pow__(self, power: int) -> "Value":
        return self if power == 1 else (self * self) ** (power // 2) * (self if power % 2 else 1.0)

    def inverse(self) -> "Value":
        code = self.builder.fdiv(self._code(1.0), self.code)
        result: Value = Value(self.builder, code, (self, lambda: -result * result))
        return result

    def sqrt(self) -> "Value":
        result: Value = Value(
            self.builder, self._call("sqrt"), (self, lambda: 0.5 * (result + 1e-150).inverse())
        )
        return result

    def __abs__(self) -> "Value":
        return Value(
            self.builder,
            self._call("fabs"),
            (self, lambda: self._below(0, -1, (-self)._below(0, 1, 0))),
        )

    def at_most(self, limit: float) -> "Value":
        capped = (-self)._below(-limit, limit, self)
        return Value(self.builder, capped.code, (self, lambda: self._below(limit, 1, 0)))

    def exp(self) -> "Value":
        power = self * (1 / math.log(2))
        power = power._below(-1000, -1000, power).at_most(1000)
        shifted = power + _ROUNDER
        bits = self.builder.shl(
            self.builder.bitcast(shifted.code, _INTEGERS), _INTEGERS([52] * LANES)
        )
        scale = Value(self.builder, self.builder.bitcast(bits, _VECTOR))
        value = (power - (shifted - _ROUNDER))._series(_EXP2) * scale
        result: Value = Value(self.builder, value.code, (self, lambda: result))
        return result

    def arccos(self) -> "Value":
        # arccos |x| = 4 arcsin √z, by two half angles.
        size = abs(self).at_most(1.0)
        z = (1 - size) * 0.25 * (1 + ((1 + size) * 0.5).sqrt()).inverse()
        angle = 4 * z.sqrt() * z._series(_ARCSIN)
        value = self._below(0, math.pi - angle, angle)
        return Value(
            self.builder, value.code, (self, lambda: -((1 - size * size).sqrt() + 1e-14).inverse())
        )


def _gradient(result: Value, inputs: Sequence[Value]) -> list[Value | float]:
    adjoints: dict[Value, Value | float] = {result: 1.0}
    for value in reversed(list(result.builder.tape)):
        for source, slope in value.sources if value in adjoints else ():
            part = adjoints[value] * slope()
            adjoints[source] = adjoints[source] + part if source in adjoints else part
    return [adjoints.get(value, 0.0) for value in inputs]


def vectorised(
    formula: Callable[[list[Value], list[Value]], Value],
    n_inputs: int,
    n_parameters: int,
    with_gradient: bool,
) -> Any:
    """Return a Numba intrinsic of one C-contiguous array (rows, LANES). Its rows are the inputs,
    the parameters, the value and the gradient; it fills in the last two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        start, builder.tape = builder.bitcast(array.data, _VECTOR.as_pointer()), []
        rows = [
            builder.gep(start, [ir.IntType(64)(i)]) for i in range(2 * n_inputs + n_parameters + 1)
        ]
        given = [
            Value(builder, builder.load(row, align=8)) for row in rows[: n_inputs + n_parameters]
        ]
        for value in given[:n_inputs]:
            value.varies = True
        result = formula(given[:n_inputs], given[n_inputs:])
        outputs = [result, *(_gradient(result, given[:n_inputs]) if with_gradient else ())]
        for output, row in zip(outputs, rows[len(given) :]):
            builder.store(result._code(output), row, align=8)
        return context.get_dummy_value()

    return intrinsic(lambda typing, rows: (types.void(rows), emit))
