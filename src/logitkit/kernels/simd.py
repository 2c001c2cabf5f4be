"""Four doubles as one value, for the loops along a short row, where LLVM's own vectoriser spends most of its time
on set-up and remainders. The operations are LLVM's generic ones, so they compile for any processor.

An array is indexed by position in memory, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), 4)


class _Quad(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Quad")


@register_model(_Quad)
class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_QUAD = _Quad()


def _operation(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM instructions callable from kernels. Arrays reach it as pointers."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [builder.extract_value(arguments[0], k) for k in range(len(signature.args[0]))]
            for k, kind in enumerate(signature.args[0]):
                if isinstance(kind, types.Array):
                    values[k] = context.make_array(kind)(context, builder, values[k]).data
            result = emit(builder, *values)
            return context.make_tuple(builder, returns, result) if isinstance(result, list) else result

        def type_call(typing_context: Any, *kinds: Any) -> Any:
            return returns(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(type_call)

    return define


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, 4)(lanes))


def _splat(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 4)(None), value, _INT(0))
    return _shuffle(builder, one, one, [0] * 4)


def _place(builder: Any, array: Any, position: Any) -> Any:
    return builder.bitcast(builder.gep(array, [position]), ir.VectorType(array.type.pointee, 4).as_pointer())


@_operation(_QUAD)
def splat(builder: Any, value: Any) -> Any:
    return _splat(builder, value)


@_operation(_QUAD)
def load(builder: Any, array: Any, position: Any) -> Any:
    return builder.fpext(builder.load(_place(builder, array, position), align=1), _VECTOR)


@_operation(_QUAD)
def load_first(builder: Any, array: Any, position: Any, count: Any) -> Any:
    """Zeros follow the first `count` lanes, and their memory is not touched."""
    place = _place(builder, array, position)
    vector = place.type.pointee
    mask = builder.icmp_signed("<", ir.VectorType(count.type, 4)([0, 1, 2, 3]), _splat(builder, count))
    name = f"llvm.masked.load.v4{vector.element.intrinsic_name}.p0"
    masked = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(vector, [place.type, _INT, mask.type, vector]))
    return builder.fpext(builder.call(masked, [place, _INT(1), mask, vector(None)]), _VECTOR)


@_operation(types.void)
def store(builder: Any, array: Any, position: Any, quad: Any) -> None:
    place = _place(builder, array, position)
    builder.store(builder.fptrunc(quad, place.type.pointee), place, align=1)


@_operation(types.UniTuple(types.float64, 4))
def lanes(builder: Any, quad: Any) -> list[Any]:
    return [builder.extract_element(quad, _INT(k)) for k in range(4)]


@_operation(types.UniTuple(_QUAD, 4))
def transpose(builder: Any, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    pairs = [[_shuffle(builder, x, y, [k, k + 4, k + 2, k + 6]) for x, y in ((a, b), (c, d))] for k in (0, 1)]
    return [_shuffle(builder, x, y, order) for order in ([0, 1, 4, 5], [2, 3, 6, 7]) for x, y in pairs]


@_operation(types.void)
def prefetch(builder: Any, array: Any, position: Any) -> None:
    """Ask for a cache line that will be read soon. Any position is safe."""
    place = builder.bitcast(builder.gep(array, [position]), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [place, _INT(0), _INT(2), _INT(1)])


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    apply = _operation(_QUAD)(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    overload(symbol, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if a == b == _QUAD else None
    )


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
