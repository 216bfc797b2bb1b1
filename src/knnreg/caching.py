"""A property that is worked out once."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached(Generic[Value]):
    """`cached_property` without the lock that Python 3.11 shares among all of a class's objects.

    That lock makes threads take turns, and a fork while it is held hangs the child.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.compute.__name__, self.compute(instance))
