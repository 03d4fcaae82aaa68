"""32 channels as one value for Numba, which would not vectorise loops with this many arrays."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from pes_nn.compiled import LANES

_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_MAY_FUSE = ("contract",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, index = signature.args[:2]
    indices = cgutils.unpack_tuple(builder, arguments[1])
    pointer = cgutils.get_item_pointer(
        context,
        builder,
        kind,
        context.make_array(kind)(context, builder, arguments[0]),
        [context.cast(builder, i, own, types.intp) for i, own in zip(indices, index)],
    )
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return the 32 values that begin at a tuple of indices. Bounds are not checked."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_lanes(array, index), code) if _holds_lanes(array) else None


@intrinsic
def add_to(typing: Any, array: Any, index: Any, values: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _address(context, builder, signature, arguments)
        total = builder.fadd(builder.load(place, align=4), arguments[2], flags=_MAY_FUSE)
        builder.store(total, place, align=4)

    return (types.void(array, index, _lanes), code) if _holds_lanes(array) else None


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """Return a number in every lane."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))

    return _lanes(types.float32), code


@intrinsic
def summed(typing: Any, values: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, half = arguments[0], LANES
        while half := half // 2:
            masks = (ir.VectorType(_INDEX, half)(list(range(i, i + half))) for i in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, m) for m in masks))
        return builder.extract_element(vector, _INDEX(0))

    return types.float32(_lanes), code


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def operation(typing: Any, a: Any, b: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_MAY_FUSE)

        return _lanes(_lanes, _lanes), code

    @overload(symbol, strict=False)
    def chosen(a: Any, b: Any) -> Any:
        return (lambda a, b: operation(a, b)) if a == b == _lanes else None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
