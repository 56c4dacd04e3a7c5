import pytest

from tests.servers import parts


@pytest.fixture
def detector(run, rng):
    """A model of 20 parts, and a pool whose third row is far too wide."""
    parts(rng, 20).to_csv("normal.csv", index=False)
    pool = parts(rng, 6, 100)
    pool.loc[2, "width"] = 9
    pool.to_csv("pool.csv", index=False)
    run("fit", "novelty", "normal.csv", "-o", "model")
    return pool
