"""Several numbers as one value.

They serve the loops in which LLVM's own vectoriser would spend most of the time on set-up and remainders. The
operations are LLVM's generic ones, so they compile for any processor.

    load, splat, ...      four doubles: a *quad*
    wide, wide_splat      as many doubles as a register holds: WIDTH
    native                a full register of an array's own type, which may be single precision

An array must be C-ordered. It is indexed by position in memory, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, models, overload, register_model


def _has_avx512() -> bool:
    settings: Any = config  # its attributes are made at run time
    features = binding.get_host_cpu_features().flatten() if settings.CPU_FEATURES is None else settings.CPU_FEATURES
    return bool(settings.ENABLE_AVX) and "+avx512f" in features


WIDTH = 8 if _has_avx512() else 4  # Numba keeps a cache for each set of processor features
_INT = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, bits: int, count: int) -> None:
        self.bits, self.count = bits, count
        super().__init__(name=f"Vector{count}x{bits}")

    def in_llvm(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.bits == 64 else ir.FloatType(), self.count)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Any) -> None:
        super().__init__(manager, vector, vector.in_llvm())


_QUAD, _WIDE = _Vector(64, 4), _Vector(64, WIDTH)


def _register_of(array: Any) -> _Vector:
    return _Vector(array.dtype.bitwidth, 64 * WIDTH // array.dtype.bitwidth)


def _operation(returns: Any, emit: Callable[..., Any]) -> Any:
    """Make a function that emits LLVM instructions callable from kernels.

    `returns` is a Numba type, or a function of the first argument's. `emit` gets the builder, the LLVM type to return
    and the arguments, with arrays as pointers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [builder.extract_value(arguments[0], k) for k in range(len(signature.args[0]))]
        for k, kind in enumerate(signature.args[0]):
            if isinstance(kind, types.Array):
                values[k] = context.make_array(kind)(context, builder, values[k]).data
        result = emit(builder, context.get_value_type(signature.return_type), *values)
        return context.make_tuple(builder, returns, result) if isinstance(result, list) else result

    def type_call(typing_context: Any, *kinds: Any) -> Any:
        if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in kinds):
            return None
        result = returns if isinstance(returns, types.Type) else returns(kinds[0])
        return result(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(type_call)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(lanes))


def _splat(builder: Any, vector: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, vector.count)(None), value, _INT(0))
    return _shuffle(builder, one, one, [0] * vector.count)


def _place(builder: Any, vector: Any, array: Any, position: Any) -> Any:
    return builder.bitcast(builder.gep(array, [position]), ir.VectorType(array.type.pointee, vector.count).as_pointer())


def _load(builder: Any, vector: Any, array: Any, position: Any, count: Any = None) -> Any:
    """With a `count`, zeros follow that many lanes, and their memory is not touched."""
    place = _place(builder, vector, array, position)
    if count is None:
        return builder.fpext(builder.load(place, align=1), vector)
    stored, numbers = place.type.pointee, ir.VectorType(count.type, vector.count)(list(range(vector.count)))
    mask = builder.icmp_signed("<", numbers, _splat(builder, vector, count))
    name = f"llvm.masked.load.v{vector.count}{stored.element.intrinsic_name}.p0"
    masked = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(stored, [place.type, _INT, mask.type, stored]))
    return builder.fpext(builder.call(masked, [place, _INT(1), mask, stored(None)]), vector)


def _store(builder: Any, _: Any, array: Any, position: Any, vector: Any) -> None:
    place = _place(builder, vector.type, array, position)
    builder.store(builder.fptrunc(vector, place.type.pointee), place, align=1)


def _lanes(builder: Any, _: Any, quad: Any) -> list[Any]:
    return [builder.extract_element(quad, _INT(k)) for k in range(4)]


def _transpose(builder: Any, _: Any, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    pairs = [[_shuffle(builder, x, y, [k, k + 4, k + 2, k + 6]) for x, y in ((a, b), (c, d))] for k in (0, 1)]
    return [_shuffle(builder, x, y, order) for order in ([0, 1, 4, 5], [2, 3, 6, 7]) for x, y in pairs]


def _sums(builder: Any, quad: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each vector's lanes. All four are added in the same order, so equal vectors get equal sums."""
    n = a.type.count

    def interleaved(x: Any, y: Any, run: int) -> Any:
        """Add neighbouring runs of lanes, and keep the results of x and y by turns."""
        firsts = [side + start + k for start in range(0, n, 2 * run) for side in (0, n) for k in range(run)]
        return builder.fadd(_shuffle(builder, x, y, firsts), _shuffle(builder, x, y, [k + run for k in firsts]))

    total = interleaved(interleaved(a, b, 1), interleaved(c, d, 1), 2)
    while (half := total.type.count // 2) >= 4:
        total = builder.fadd(*(_shuffle(builder, total, total, list(range(k, k + half))) for k in (0, half)))
    return builder.fpext(total, quad)


def _prefetch(builder: Any, _: Any, array: Any, position: Any) -> None:
    """Ask for a cache line that will be read soon. Any position is safe."""
    place = builder.bitcast(builder.gep(array, [position]), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [place, _INT(0), _INT(3), _INT(1)])


def _opaque(builder: Any, integer: Any, value: Any) -> Any:
    """The same integer, hidden from LLVM, which otherwise unrolls a short loop until it runs out of registers."""
    return builder.asm(ir.FunctionType(integer, [integer]), "", "=r,0", [value], side_effect=False)


opaque = _operation(types.intp, _opaque)
load, wide, native = (_operation(returns, _load) for returns in (_QUAD, _WIDE, _register_of))
splat, wide_splat = _operation(_QUAD, _splat), _operation(_WIDE, _splat)
store, prefetch = _operation(types.void, _store), _operation(types.void, _prefetch)
lanes = _operation(types.UniTuple(types.float64, 4), _lanes)
transpose = _operation(types.UniTuple(_QUAD, 4), _transpose)
sums = _operation(_QUAD, _sums)


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    apply = _operation(lambda a: a, lambda builder, _, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    overload(symbol, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _Vector) and a == b else None
    )


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
