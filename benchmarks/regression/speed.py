"""GPRegressor beside scikit-learn's GP. It needs uci_regression in JAXFEW_DATA."""

from functools import partial

from benchmarks.regression.peers import fit_peer
from benchmarks.regression.quality import DRAWS, rmse, splits, uci_tables
from benchmarks.report import missed, print_header, print_row
from benchmarks.timing import best_time, duration, peer_time
from jaxfew.estimators import GPRegressor


def regression_speed():
    """Regression

    A warm fit beside scikit-learn's GP with ARD, from one start. The models differ, so the last
    column is the ratio of their RMSEs.

    Target: 3 times as fast, and one row in under 1 ms.
    """
    tables = uci_tables()
    print_header(
        "Table", "Rows", "Fit", "scikit-learn", "Ratio", "One row", "With interval", "RMSE"
    )
    for name in ("yacht", "housing"):
        for rows in DRAWS:
            x, y, queries, truth = next(splits(*tables[name], rows))
            model, _, ours = best_time(partial(GPRegressor().fit, x, y))
            peer, theirs = peer_time(partial(fit_peer, "GP with ARD", x, y))
            single = (
                best_time(partial(method, queries[:1]))[2]
                for method in (model.predict, model.predict_interval)
            )
            print_row(
                f"{name}, {x.shape[1]} columns",
                rows,
                duration(ours),
                duration(theirs),
                f"{theirs / ours:.3g}" + missed(theirs >= 3 * ours),
                *(duration(each) + missed(each < 1e-3) for each in single),
                f"{rmse(model.predict(queries), truth) / rmse(peer.predict(queries), truth):.2f}",
            )
