"""A table of house sales, and measures of a model on new rows."""

import numpy as np
import pandas as pd


def houses(random, rows):
    area, age = np.exp(random.normal(4.7, 0.4, rows)), random.uniform(0, 80, rows)
    district = random.integers(0, 5, rows)
    price = 2500 * area * (1 - age / 400) * (1 + district / 10) * random.lognormal(0, 0.06, rows)
    table = {"Area": area.round(1), "Age": age.round(), "District": [f"D{i}" for i in district]}
    return pd.DataFrame(table), price.round(-2)


def rmse(guess, truth):
    return np.sqrt(np.mean(np.square(guess - truth)))


def covered(model, queries, truth):
    low, high = model.predict_interval(queries, level=0.9).T
    return np.mean((low <= truth) & (truth <= high))
