"""Makes the exact formulas of `knnreg.distance` callable from kernels."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import lower_builtin, register_jitable, type_callable

from knnreg.distance import elementwise, minkowski, rounding
from knnreg.search.kernels.jit import HELPER_OPTIONS, INLINE_OPTIONS


def _scalar(function: Any, typer: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(
        lambda context, builder, signature, args: emit(builder, *args)
    )


def _extreme(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


_scalar(elementwise.select, lambda _, a, b: a if a == b else None, lambda b, *args: b.select(*args))
_scalar(elementwise.larger, lambda a, b: a if a == b else None, _extreme(">"))
_scalar(elementwise.smaller, lambda a, b: a if a == b else None, _extreme("<"))
_scalar(elementwise.everywhere, lambda condition: condition, lambda _, condition: condition)

_function: Any
for _function in (
    minkowski.input_rounding,
    minkowski.gap,
    minkowski.distance,
    rounding.arithmetic_error,
    rounding.relative_tolerance,
    rounding.magnification,
    rounding.absolute_tolerance,
    rounding.reach,
    rounding.slack,
):
    register_jitable(**INLINE_OPTIONS)(_function)
for _function in (
    minkowski.arc,
    minkowski.distance_in_units_of,
    minkowski.shared_weight,
    rounding.snap,
):
    register_jitable(**HELPER_OPTIONS)(_function)
