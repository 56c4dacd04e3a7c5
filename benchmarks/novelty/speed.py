"""The novelty detector as an estimator and as a command."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.report import missed, print_header, print_row
from benchmarks.timing import HEADER, best_time, compare, duration, time_peers, timed, timed_process
from jaxfew import store
from jaxfew.estimators import OneClassGP
from jaxfew.priors import NoveltyPrior

PYOD_SCRIPT = """
import pickle, sys
import pandas as pd
model = pickle.load(open(sys.argv[1], "rb"))
scores = model.decision_function(pd.read_csv(sys.argv[2]).to_numpy())
pd.DataFrame({"label": scores > model.threshold_, "novelty": scores}).to_csv(sys.stdout)
"""


def rows(count):
    return np.random.default_rng(count).normal(size=(count, 20))


def one_row():
    model, row = OneClassGP().fit(rows(100)), rows(1)
    _, first, best = best_time(lambda: model.score_samples(row))
    verdict = "under 1 ms" + missed(best < 1e-3)
    times = duration(best), duration(first - best)
    print_row("`score_samples`, one row", "float32", *times, "", "", "", verdict)


def ten_times_the_queries():
    model, few, many = OneClassGP().fit(rows(100)), rows(20_000), rows(200_000)
    short, long = (best_time(lambda x=x: model.score_samples(x))[2] for x in (few, many))
    times = duration(long), "", "itself, on 20,000", duration(short), f"{long / short:.3g} times"
    verdict = "at most 10 times" + missed(long <= 10 * short)
    print_row("`score_samples`, 200,000 rows", "float32", *times, verdict)


def empty_cells():
    rng = np.random.default_rng(0)
    full = rng.normal(size=(600, 250))
    holey = np.where(rng.random(full.shape) < 0.1, np.nan, full)
    short, long = (
        best_time(lambda x=x: OneClassGP().fit(x).score_samples(x))[2] for x in (full, holey)
    )
    times = duration(long), "", "itself, with none", duration(short), f"{long / short:.3g} times"
    verdict = "at most 2 times" + missed(long <= 2 * short)
    print_row("Fit and score 600 x 250 cells, 10% empty", "float32", *times, verdict)


def warm_fits():
    """The learned default

    A warm `OneClassGP().fit` beside the same fit with the kernel that was designed by hand, which
    was the default of version 0.2.

    Target: at most 1.5 times.
    """
    print_header("Table", "Learned", "By hand", "Ratio")
    for shape in (15, 8), (30, 20), (30, 500), (100, 20), (100, 200), (1000, 20), (30_000, 20):
        x = np.random.default_rng(0).normal(size=shape)
        learned = best_time(lambda x=x: OneClassGP().fit(x))[2]
        with mock.patch.object(NoveltyPrior, "shipped", return_value=None):
            by_hand = best_time(lambda x=x: OneClassGP().fit(x))[2]
        ratio = f"{learned / by_hand:.2f}{missed(learned <= 1.5 * by_hand)}"
        print_row("{:,} x {}".format(*shape), duration(learned), duration(by_hand), ratio)


def predict_command():
    from pyod.models.knn import KNN

    def run(*arguments):
        return len(timed_process(folder, *arguments)[1].splitlines())

    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, data = (Path(folder, name) for name in ("ours", "theirs", "rows.csv"))
        names = [f"column {index}" for index in range(20)]
        pd.DataFrame(rows(1000), columns=names).to_csv(data, index=False)
        store.save(OneClassGP().fit(pd.DataFrame(rows(100), columns=names)), ours)
        theirs.write_bytes(pickle.dumps(KNN().fit(rows(100))))
        peers = time_peers(PyOD=lambda: run("-c", PYOD_SCRIPT, theirs, data))
        work = "`jaxfew predict`, 1,000 rows, whole process"
        compare(work, "float32", lambda: run("-m", "jaxfew", "predict", ours, data), peers, 1)


def novelty_speed():
    """Scoring rows

    The model has 100 rows of 20 columns. After its first run, the command finds its compiled code
    cached. Scoring 200,000 rows takes a little more or less than ten times as long as 20,000, from
    run to run.
    """
    print_header(*HEADER)
    one_row()
    ten_times_the_queries()
    empty_cells()
    predict_command()


def _interrupted(folder, *arguments):
    """The longest wait for the command to end after Ctrl-C, over several moments of a fit."""
    waits, environment = [], os.environ | {"XDG_CACHE_HOME": str(folder)}
    for delay in (2, 4, 6, 8):
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE) as job:
            time.sleep(delay)
            job.send_signal(signal.SIGINT)
            waits.append(timed(job.wait)[0])
    return max(waits)


def large_fits():
    """The largest exact fit

    The exact fit of 10,000 rows beside the low-rank fit of 10,001, with 20 columns. Within a warm
    process the exact fit is far slower, because it takes over a hundred times the arithmetic.

    Target: at most four times, for a whole process.
    """
    print_header("Run", "10,000 rows", "10,001 rows", "Ratio", "Ends after Ctrl-C within")
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 10_001):
            np.save(Path(folder, f"{count}.npy"), rows(count))
        script = "import sys, numpy; from jaxfew.estimators import OneClassGP; "
        script += "OneClassGP().fit(numpy.load(sys.argv[1]))"
        command = "-m", "jaxfew", "fit", "novelty", "-o", "model"
        runs = {"Script": ("-c", script), "Command, first": command, "Command, later": command}
        for name, start in runs.items():
            exact, low = (timed_process(folder, *start, f"{n}.npy")[0] for n in (10_000, 10_001))
            wait = _interrupted(folder, *start, "10000.npy")
            ratio = f"{exact / low:.2g}{missed(exact <= 4 * low)}"
            print_row(
                name, duration(exact), duration(low), ratio, duration(wait) + missed(wait <= 2)
            )
    exact, low = (best_time(lambda n=n: OneClassGP().fit(rows(n)))[2] for n in (10_000, 10_001))
    print_row("Warm call", duration(exact), duration(low), f"{exact / low:.2g}", "")
