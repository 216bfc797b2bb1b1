"""Dot products of small integers, packed as digits into 32-bit words.

A word holds two 16-bit digits, which any processor multiplies faster than floats; or four 8-bit
digits, where the processor has AVX-512 VNNI.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from knnreg.search.kernels.memory import call_llvm
from knnreg.search.kernels.simd import LANES, Lanes

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
DIGITS = 4 if "+avx512vnni" in _FEATURES else 2
DIGIT_BITS = 32 // DIGITS
OFFSET = 128 if DIGITS == 4 else 0  # VNNI wants the digits of one side unsigned
WIDE = 32 if "+avx512bw" in _FEATURES else 16  # words in two registers

_I32 = ir.IntType(32)
_WORDS = Lanes(types.int32, WIDE)


def _every(builder: Any, word: Any, count: int) -> Any:
    vector = ir.VectorType(_I32, count)
    one = builder.insert_element(ir.Constant(vector, None), word, _I32(0))
    return builder.shuffle_vector(one, one, ir.Constant(vector, None))


def _pick(builder: Any, first: Any, second: Any, places: range) -> Any:
    order = ir.Constant(ir.VectorType(_I32, len(places)), list(places))
    return builder.shuffle_vector(first, second, order)


@intrinsic
def with_digit(_: Any, words: Any, digits: Any) -> Any:
    """Eight words, each shifted to make room for one more digit, given as a whole float."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        digit = builder.and_(builder.fptosi(args[1], kind), kind([(1 << DIGIT_BITS) - 1] * LANES))
        return builder.or_(builder.shl(args[0], kind([DIGIT_BITS] * LANES)), digit)

    return words(words, digits), emit


@intrinsic
def as_words(_: Any, numbers: Any) -> Any:
    words = Lanes(types.int32)
    return words(numbers), lambda context, builder, __, args: builder.fptosi(
        args[0], context.get_value_type(words)
    )


@intrinsic
def load_words(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(args[0], [args[1]])
        vector = context.get_value_type(_WORDS)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)

    return _WORDS(pointer, types.intp), emit


@intrinsic
def add_products(_: Any, totals: Any, words: Any, word: Any) -> Any:
    """To each total, add the dot product of its word's digits with those of one other word."""

    def with_vnni(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        other, halves = _every(builder, args[2], 16), []
        for half in (range(16), range(16, 32)):
            total, signed = (_pick(builder, arg, arg, half) for arg in args[:2])
            name = "llvm.x86.avx512.vpdpbusd.512"
            halves.append(call_llvm(builder, name, total.type, total, other, signed))
        return _pick(builder, halves[0], halves[1], range(WIDE))

    def portable(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow, broad = (ir.VectorType(ir.IntType(width), 2 * WIDE) for width in (16, 32))
        left, right = (
            builder.sext(builder.bitcast(packed, narrow), broad)
            for packed in (args[1], _every(builder, args[2], WIDE))
        )
        products = builder.mul(left, right)
        even, odd = (_pick(builder, products, products, range(i, 2 * WIDE, 2)) for i in range(2))
        return builder.add(args[0], builder.add(even, odd))

    return _WORDS(_WORDS, _WORDS, types.int32), with_vnni if DIGITS == 4 else portable


@intrinsic
def mark_reaching(_: Any, marks: Any, totals: Any, least: Any) -> Any:
    """Write a bit for each total that is at least `least`: a byte for each block of eight."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reaching = builder.icmp_signed(">=", args[1], _every(builder, args[2], WIDE))
        mask = builder.bitcast(reaching, ir.IntType(WIDE))
        builder.store(mask, builder.bitcast(args[0], mask.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(marks, _WORDS, types.int32), emit


@intrinsic
def marked_blocks(_: Any, marks: Any) -> Any:
    """A bit for each of 32 bytes that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 32)
        loaded = builder.load(builder.bitcast(args[0], vector.as_pointer()), align=1)
        marked = builder.icmp_unsigned("!=", loaded, ir.Constant(vector, None))
        return builder.zext(builder.bitcast(marked, _I32), ir.IntType(64))

    return types.int64(marks), emit
