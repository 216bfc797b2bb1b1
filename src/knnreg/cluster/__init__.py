"""Training sets and query sets larger than one machine, on Dask.

Each training partition becomes a `shard` that stays on its worker. A batch of queries travels from
shard to shard with the best neighbors so far, and is then read by the same code as on one machine.
"""

from importlib.util import find_spec

from knnreg.errors import MissingExtraError

if find_spec("distributed") is None:
    raise MissingExtraError.of("Work on a cluster", "dask")
