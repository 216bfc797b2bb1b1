"""Tables of the kinds on which k-NN tools go wrong."""

import numpy as np

SHAPES = {
    "grid": lambda random, size: random.integers(0, 4, size).astype(float),
    "decimals": lambda random, size: random.integers(-20, 20, size) / 10,
    "offset decimals": lambda random, size: (random.integers(0, 30, size) + 10_000_000) / 10,
    "duplicates": lambda random, size: random.normal(size=(6, size[1])).round(2)[
        random.integers(0, 6, size[0])
    ],
    "far clusters": lambda random, size: (
        random.integers(0, 2, (size[0], 1)) * 1_760_000_000 + random.integers(0, 9, size) / 4
    ),
    "continuous": lambda random, size: random.normal(size=size).round(6),
}


def numbers(shape, random, rows, queries, columns, scale=None):
    table = SHAPES[shape](random, (rows + queries, columns))
    if scale and shape == "far clusters":
        # Its spreads differ by less than the rounding of fractions so large. That makes ties by
        # the definition, which the oracle cannot see. Whole numbers carry no rounding.
        table *= 4
    return table[:rows], random.integers(-50, 200, rows).astype(float), table[rows:]


def mixed(random, rows, queries, gaps):
    """Columns: a decimal, a category, a whole number, an hour and another category."""
    size = rows + queries
    table = np.empty((size, 5), object)
    table[:, 0] = (random.integers(0, 30, size) / 10).tolist()
    table[:, 1] = random.choice(["oak", "elm", "ash"], size).tolist()
    table[:, 2] = random.integers(0, 5, size).tolist()
    table[:, 3] = random.integers(-24, 48, size).tolist()
    table[:, 4] = random.choice(list("abcdefgh"), size).tolist()
    table[-1, 1] = "yew"
    missing = random.random(table.shape) < gaps * random.integers(0, 2, 5)
    missing[rows:] |= random.random((queries, 5)) < gaps
    missing[:4] = missing[:, 2] = False
    table[missing] = None
    return table[:rows], random.integers(-50, 200, rows).astype(float), table[rows:]
