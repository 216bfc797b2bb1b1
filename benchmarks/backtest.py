"""An assessor's year on seattle_sales: each month of 2016 is valued, and then added."""

import numpy as np
import pandas as pd
from tables import parser, read_table
from timing import timed

from knnreg import KNeighborsRegressorCV
from knnreg.evaluation.figures import Outcomes, figures_of


def main():
    X, y, *_ = read_table(parser(__doc__).parse_args().data, "seattle_sales")
    months = X.sale_date.dt.to_period("M")
    past = ((months >= "2014-01") & (months < "2016-01")).to_numpy()
    model = KNeighborsRegressorCV(
        categorical=["area"],
        geographic=("latitude", "longitude"),
        match=["use_type"],
        within={"latitude": 2},
        time="sale_date",
    )
    fit, updates, outcomes = timed(lambda: model.fit(X[past], y[past]))[0], [], []
    for month in pd.period_range("2016-01", "2016-12", freq="M"):
        new = (months == month).to_numpy()
        outcomes.append(model.evaluate(X[new], y[new]).outcomes)
        updates.append(timed(lambda new=new: model.partial_fit(X[new], y[new]))[0])
    print(figures_of(Outcomes(*map(np.concatenate, zip(*outcomes, strict=True)))))
    print(f"fit {fit:.1f} s; an update {np.mean(updates):.1f} s")


if __name__ == "__main__":
    main()
