"""Names for the kinds of array that pass between layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Index: TypeAlias = int | np.integer[Any]
Array: TypeAlias = NDArray[Any]
