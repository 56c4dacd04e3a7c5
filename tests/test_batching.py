import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfew import batching
from tests.checks import assert_close, check_gradient


@pytest.mark.parametrize("total", [0, 1, 4, 5, 8, 9, 13, 17])
def test_map_chunks_equals_one_call_and_traces_once(total):
    sizes = []

    def double(rows):
        sizes.append(len(rows["a"]))
        return 2 * rows["a"], rows["b"].sum(axis=1)

    rows = {"a": jnp.arange(total), "b": jnp.arange(2 * total).reshape(total, 2)}
    result = batching.map_chunks(double, rows, 4)
    assert len(sizes) == 1 and sizes[0] <= 4
    assert_close(result, double(rows))


def test_map_chunks_gradient(float64, rng):
    check_gradient(lambda x: batching.map_chunks(jnp.sin, x, 3), rng.normal(size=(7, 2)))


def test_rows_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="one row per example"):
        batching.count_rows((jnp.ones(2), jnp.ones(3)))


def test_buckets_are_few_and_tight():
    sizes = np.arange(1, 10_001)
    padded = np.array([batching.bucket(int(size)) for size in sizes])
    assert (padded >= sizes).all() and len(set(padded)) < 50
    assert (padded[512:] <= 1.125 * sizes[512:]).all()


def test_fill_masked_hides_padding_even_with_no_real_row():
    rows = jnp.array([jnp.nan, 2.0, jnp.inf])
    fill = jax.jit(batching.fill_masked)
    assert fill(rows, jnp.array([False, True, False])).tolist() == [2, 2, 2]
    assert fill(rows, jnp.zeros(3, bool)).tolist() == [0, 0, 0]
