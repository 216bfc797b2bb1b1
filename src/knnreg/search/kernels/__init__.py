"""The compiled search: the only package that imports Numba.

An index *screens*: in low precision, under a proved error bound, it proposes candidates that
include every row which could be a neighbor. `refine` then decides among them with the float64
formulas of `knnreg.distance`. So no index can change an answer, only the time it takes.

Kernels allocate nothing, release the GIL and address memory through bare pointers. Their callers
in `knnreg.search` own the arrays and are responsible for their sizes.
"""
