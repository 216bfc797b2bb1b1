"""Forces a job down one search path, however small the job is."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

from knnreg.distance import duplicates
from knnreg.search import planner, product, tree_search, warmup

ALGORITHMS = {
    "numpy": "auto",
    "auto": "auto",
    "kd_tree": "kd_tree",
    "ball_tree": "ball_tree",
    "scan": "brute",
    "product": "brute",
    "collapsed": "auto",
    "collapsed numpy": "auto",
    "float64 tree": "kd_tree",
    "float64 scan": "brute",
}
PATHS = list(ALGORITHMS)


def paths_for(p):
    """Float64 kernels are the same source for every p, so they are compiled for one.

    The product is only for p = 2.
    """
    paths = [path for path in PATHS if p == 2 or not path.startswith(("float64", "product"))]
    return [path for path in paths if p >= 1 or "tree" not in path]


@contextmanager
def forced(path):
    """Yields the `algorithm` to fit with."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(warmup, "trying_kernels", lambda *_: nullcontext("numpy" not in path))
        patch.setattr(planner, "FEW", 0)
        if "collapsed" in path:
            patch.setattr(duplicates, "FEWEST_ROWS", 0)
            patch.setattr(duplicates, "_twins_of_a_typical_row", lambda _: 1)
        if path == "product":
            patch.setattr(planner, "WIDE", range(1, 16_000))
            patch.setattr(planner, "SHORT", 10**6)
            patch.setattr(planner, "TRIAL", 1)
            patch.setattr(product, "SCANNED", 1)  # so that it never hands over to the scan
        if "float64" in path:
            patch.setattr(tree_search, "first_precision", lambda _: np.float64)
        yield ALGORITHMS[path]
