"""The time and memory that suggestions take."""

import tempfile

from benchmarks.report import missed, print_header, print_row
from benchmarks.timing import duration, timed_process

_SCRIPT = """
import resource, sys, timeit
import numpy as np
from jaxfew.estimators import GPClassifier

rng, rows = np.random.default_rng(0), int(sys.argv[1])
centres, y = rng.normal(size=(10, 64)).astype("float32"), rng.integers(10, size=rows + 200)
x = centres[y] + 3 * rng.standard_normal((len(y), 64), "float32")
model = GPClassifier().fit(x[:200], y[:200])
first, *warm = timeit.repeat(lambda: model.suggest(x[200:], 10), number=1, repeat=4)
print(first, min(warm), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def suggestion_speed():
    """Suggestions

    `GPClassifier.suggest` picks ten rows of 64 columns, with 200 labels in ten classes. Each size
    has a process of its own, whose peak memory includes Python, JAX, compiling and the fit.

    Target: under 2 s warm and 1 GB at 100,000 rows, with a time that is linear in the pool.
    """
    print_header("Pool", "First call", "Warm", "Peak memory")
    for rows in (25_000, 100_000, 400_000):
        with tempfile.TemporaryDirectory() as folder:
            first, warm, peak = map(float, timed_process(folder, "-c", _SCRIPT, rows)[1].split())
        free = rows != 100_000
        cells = duration(warm) + missed(free or warm < 2), f"{peak / 1e6:,.0f} MB"
        print_row(f"{rows:,}", duration(first), cells[0], cells[1] + missed(free or peak < 1e9))
