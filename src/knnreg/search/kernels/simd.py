"""Eight numbers at a time, as LLVM vectors that lower to AVX, NEON or plain code on any CPU.

Vectors take `+ - * /`, `abs` and comparisons. A plain number beside a vector fills every lane.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from knnreg.search.kernels.memory import call_llvm

LANES = 8
Vector: TypeAlias = Any

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"{dtype}x{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


_MASK = Lanes(types.boolean)


def _constant(element: Any, values: Any) -> Any:
    return ir.Constant(ir.VectorType(element, LANES), values)


def _spread(builder: Any, number: Any) -> Any:
    one = builder.insert_element(_constant(number.type, None), number, _I32(0))
    return builder.shuffle_vector(one, one, _constant(_I32, None))


def _operation(emit: Callable[..., Any], operands: tuple[Any, ...], result: Any = None) -> Any:
    """The signature and code of `emit(builder, *vectors)`; numbers become vectors like the rest."""
    lanes = next(kind for kind in operands if isinstance(kind, Lanes) and kind != _MASK)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            arg
            if isinstance(kind, Lanes)
            else _spread(builder, context.cast(builder, arg, kind, lanes.dtype))
            for arg, kind in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return (result or lanes)(*operands), lower


def _float_function(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    return call_llvm(builder, f"llvm.{name}.v{LANES}{vector.element.intrinsic_name}", vector, *args)


def _define(symbol: Any, emit: Callable[..., Any], result: Any = None, arity: int = 2) -> None:
    def unary(a: Any) -> Any:
        return a if isinstance(a, Lanes) else None

    def binary(a: Any, b: Any) -> Any:
        fits = isinstance(a, Lanes) and (a == b or isinstance(b, types.Number))
        return (result or a) if fits else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _operation(emit, signature.args)[1](context, builder, signature, args)

    type_callable(symbol)(lambda _: unary if arity == 1 else binary)
    lower_builtin(symbol, Lanes, *[types.Any] * (arity - 1))(lower)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if isinstance(a.type.element, ir.IntType) else builder.fadd(a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


_define(operator.add, _add)
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.le, lambda builder, a, b: builder.fcmp_ordered("<=", a, b), _MASK)
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), _MASK)
_define(operator.ge, lambda builder, a, b: builder.fcmp_ordered(">=", a, b), _MASK)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _MASK)
_define(abs, lambda builder, a: _float_function(builder, "fabs", a), arity=1)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Where either is NaN this gives b, and so does `maximum`."""
    return _operation(_smaller, (a, b))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _operation(_larger, (a, b))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _operation(lambda builder, *args: _float_function(builder, "fmuladd", *args), (a, b, c))


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    return _operation(lambda builder, value: _float_function(builder, "sqrt", value), (vector,))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return _operation(lambda builder, *args: builder.select(*args), (mask, a, b))


@intrinsic
def reaching(_: Any, counts: Any, least: Any) -> Any:
    """The lanes whose integers are at least a number."""
    return _operation(lambda builder, a, b: builder.icmp_signed(">=", a, b), (counts, least), _MASK)


@intrinsic
def tally(_: Any, counts: Any, mask: Any) -> Any:
    """Add 1 to the integers in the lanes where a comparison holds."""

    def emit(builder: Any, numbers: Any, chosen: Any) -> Any:
        return builder.sub(numbers, builder.sext(chosen, numbers.type))

    return _operation(emit, (counts, mask))


def _across(combine: Callable[..., Any], vector: Lanes) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        for step in (4, 2, 1):
            swap = _constant(_I32, [lane ^ step for lane in range(LANES)])
            value = combine(builder, value, builder.shuffle_vector(value, value, swap))
        return builder.extract_element(value, _I32(0))

    return _operation(emit, (vector,), vector.dtype)


@intrinsic
def lowest(_: Any, vector: Any) -> Any:
    return _across(_smaller, vector)


@intrinsic
def highest(_: Any, vector: Any) -> Any:
    return _across(_larger, vector)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    return _across(_add, vector)


def _vector_address(builder: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())


@intrinsic
def load(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_vector_address(builder, args[0], args[1], vector), align=4)

    return Lanes(pointer.dtype)(pointer, types.intp), emit


@intrinsic
def load_floats(_: Any, pointer: Any, offset: Any) -> Any:
    """As float32, from float32 or from signed integers."""
    stored, floats = Lanes(pointer.dtype), Lanes(types.float32)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _vector_address(builder, args[0], args[1], context.get_value_type(stored))
        vector = builder.load(address, align=1)
        if stored == floats:
            return vector
        return builder.sitofp(vector, context.get_value_type(floats))

    return floats(pointer, types.intp), emit


@intrinsic
def store(_: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _vector_address(builder, args[0], args[1], args[2].type), align=4)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, Lanes(pointer.dtype)), emit


@intrinsic
def filled(_: Any, like: Any, number: Any) -> Any:
    """`number` in every lane, in the precision of the pointer or vector `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, args[1])

    return Lanes(like.dtype)(like, like.dtype), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """An integer with one bit for each lane of a comparison."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), _I64)

    return types.int64(_MASK), emit


@intrinsic
def lanes_of(_: Any, chosen: Any) -> Any:
    """The inverse of `bits`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.and_(_spread(builder, args[0]), _constant(_I32, [1 << i for i in range(8)]))
        return builder.icmp_unsigned("!=", flags, _constant(_I32, None))

    return _MASK(types.int32), emit


@intrinsic
def positions(_: Any, chosen: Any) -> Any:
    """The positions of the set bits of a byte, in ascending order, then zeros."""
    table = bytearray().join(
        bytes(lane for lane in range(LANES) if byte >> lane & 1).ljust(LANES, b"\0")
        for byte in range(1 << LANES)
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.insert_unique_const(builder.module, "lanes", cgutils.make_bytearray(table))
        start = builder.bitcast(data, cgutils.voidptr_t)
        narrow = ir.VectorType(ir.IntType(8), LANES)
        entry = _vector_address(builder, start, builder.mul(args[0], _I64(LANES)), narrow)
        return builder.zext(builder.load(entry, align=1), ir.VectorType(_I32, LANES))

    return Lanes(types.int32)(types.int64), emit


@intrinsic
def permute(_: Any, vector: Any, order: Any) -> Any:
    def emit(builder: Any, source: Any, lanes: Any) -> Any:
        result = source
        for lane in map(_I32, range(LANES)):  # LLVM folds this into one instruction
            value = builder.extract_element(source, builder.extract_element(lanes, lane))
            result = builder.insert_element(result, value, lane)
        return result

    return _operation(emit, (vector, order))


@intrinsic
def first_bit(_: Any, chosen: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.true_bit
    )


@intrinsic
def bit_count(_: Any, chosen: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


def _float_layout(vector: Lanes) -> tuple[Callable[[int], Any], int, int]:
    """A maker of same-width integer vectors, the bits in the mantissa and the exponent's bias."""
    width = vector.dtype.bitwidth
    mantissa, bias = {32: (23, 127), 64: (52, 1023)}[width]
    return lambda value: _constant(ir.IntType(width), [value] * LANES), mantissa, bias


@intrinsic
def exponent(_: Any, vector: Any) -> Any:
    """The whole part of log2, for numbers that are not negative."""
    integers, mantissa, bias = _float_layout(vector)

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, integers(0).type), integers(mantissa))
        return builder.sitofp(builder.sub(biased, integers(bias)), value.type)

    return _operation(emit, (vector,))


@intrinsic
def power_of_two(_: Any, vector: Any) -> Any:
    """2 ** n, for whole n within the range of the exponent."""
    integers, mantissa, bias = _float_layout(vector)

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.add(builder.fptosi(value, integers(0).type), integers(bias))
        return builder.bitcast(builder.shl(biased, integers(mantissa)), value.type)

    return _operation(emit, (vector,))


@intrinsic
def nearest_whole(_: Any, vector: Any) -> Any:
    return _operation(lambda builder, value: _float_function(builder, "rint", value), (vector,))
