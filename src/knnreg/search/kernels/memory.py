"""Bare pointers for kernels: indexing one has no bounds check and no negative wraparound."""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Pointer: TypeAlias = Any


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """A pointer `offset` items into a C-contiguous array, or on from another pointer."""
    if isinstance(base, types.Array) and base.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = args[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [args[1]])

    return types.CPointer(base.dtype)(base, types.intp), emit


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start loading a cache line. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(args[0], cgutils.voidptr_t)
        read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)
        return context.get_dummy_value()

    return types.none(pointer), emit


@intrinsic
def choose(_: Any, condition: Any, when_true: Any, when_false: Any) -> Any:
    """One of two numbers, without a branch: for conditions that no processor can predict."""
    common = _.unify_types(when_true, when_false)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return common(types.boolean, common, common), emit
