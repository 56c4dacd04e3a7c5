"""Most tests share one shape, since growing a forest takes long to compile."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import entropy

from jaxfew import forest
from jaxfew.forest import growth

KEY, ROWS = jax.random.key(0), 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, 9)).astype("float32")
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0.5)
RULES = forest.Settings(9, 6, max_depth=4, min_impurity=0.2, min_examples=12, bag=0.7)


def grow(x=X, y=Y, key=KEY, settings=forest.Settings(), **options):  # noqa: B008
    usual = {"weights": np.ones(ROWS), "mask": np.ones(ROWS, bool), "first": np.array(0)}
    options = usual | {"feature_distribution": np.ones(9)} | options
    return jax.device_get(forest.grow(key, x, y, 3, 20, settings, **options))


def walk(trees, index, x):
    """(node, depth, rows) for every node of one tree, by plain recursion."""

    def visit(node, depth, rows):
        yield node, depth, rows
        if np.isfinite(threshold := trees.threshold[index, node]):
            right = x[rows, trees.feature[index, node]] > threshold
            for side in (0, 1):
                yield from visit(trees.child[index, node] + side, depth + 1, rows[right == side])

    return visit(0, 0, np.arange(len(x)))


def test_stopping_rules_leaves_votes_and_out_of_bag_equal_a_plain_walk():
    weights = np.random.default_rng(1).integers(1, 4, ROWS).astype(float)
    grown, votes, leaves = grow(settings=RULES, weights=weights), np.zeros((20, ROWS, 3)), []
    for index, bag in enumerate(grown.in_bag):
        ends = np.zeros(ROWS, int)
        for node, depth, rows in walk(grown.trees, index, X):
            seen = rows[bag[rows]]
            counts = np.bincount(Y[seen], weights[seen], 3)
            stops = depth == 4 or len(seen) < 12 or entropy(counts) <= 0.2
            assert stops == np.isinf(grown.trees.threshold[index, node])
            assert grown.trees.share[index, node] == pytest.approx(
                counts.sum() / weights[bag].sum(), 1e-5
            )
            if stops:
                votes[index, rows], ends[rows] = counts / counts.sum(), node
        leaves.append(np.unique(ends, return_inverse=True)[1])
    assert 0.65 < grown.in_bag.mean() < 0.75
    assert (forest.leaves(grown.trees, X) == np.array(leaves)).all()
    np.testing.assert_allclose(forest.predict(grown, X), votes.mean(axis=0), atol=1e-6)
    left_out = np.ma.array(votes, mask=np.repeat(grown.in_bag[..., None], 3, 2)).mean(axis=0)
    np.testing.assert_allclose(forest.out_of_bag(grown, X), left_out.filled(np.nan), atol=1e-6)


def test_the_root_takes_the_feature_with_most_information(rng):
    bits = (rng.random((ROWS, 9)) < 0.3 + np.linspace(0, 0.1, 9) * Y[:, None]).astype("float32")
    grown = grow(bits, settings=RULES)
    for bag, feature in zip(grown.in_bag, grown.trees.feature[:, 0], strict=True):
        sides = [[Y[bag & (column == side)] for side in (0, 1)] for column in bits.T]
        remaining = [sum(len(y) * entropy(np.bincount(y)) for y in pair) for pair in sides]
        assert remaining[feature] == pytest.approx(min(remaining), rel=1e-5)


def test_the_key_decides_and_masked_rows_do_not():
    def same(a, b):
        return all(jax.tree.leaves(jax.tree.map(np.array_equal, a, b)))

    mask = np.arange(ROWS) % 4 > 0
    assert same(
        grow(mask=mask), grow(np.where(mask[:, None], X, np.nan), np.where(mask, Y, 9), mask=mask)
    )
    assert not same(grow(), grow(key=jax.random.key(1)))
    assert (grow(first=np.array(5)).trees.threshold[:15] == grow().trees.threshold[5:]).all()


def test_no_tree_is_cut_short(rng):
    # Every row needs its own leaf, and only one feature at a time tells it from the others.
    alternating = np.arange(ROWS) % 2
    chain = np.zeros((ROWS, 9), "float32")
    chain[:, 4] = 2.0 ** np.arange(-60, 60)
    sparse = ((np.arange(ROWS)[:, None] >> np.arange(9)) & 1).astype("float32")
    neighbours = np.zeros((ROWS, 9), "float32")
    neighbours[:, 8] = 1 + np.arange(ROWS) * np.finfo("float32").eps
    for x, y in [
        (chain, alternating),
        (neighbours, alternating),
        (sparse, rng.integers(3, size=ROWS)),
    ]:
        np.testing.assert_allclose(forest.predict(grow(x, y), x), np.eye(3)[y], atol=1e-6)


@pytest.mark.slow
def test_stages_change_no_tree(monkeypatch, rng):
    def traced_anew(y):
        # Both under `jit`, since a direct call on so few rows may round differently.
        return jax.jit(lambda *data: forest.grow.__wrapped__(*data, 3, 20))(KEY, X, y).trees

    expected = traced_anew(y := rng.integers(3, size=ROWS))
    monkeypatch.setattr(
        growth, "_stages", lambda n, shallow: [(20, 12, 4), (n, 9, 3), (n, n, n // 2)]
    )
    staged = traced_anew(y)
    assert (staged.threshold == expected.threshold).all() and (staged.child == expected.child).all()


@pytest.mark.slow
def test_a_cpu_and_an_accelerator_grow_the_same_forest(monkeypatch):
    def results(backend):
        def traced_anew(x, y):
            grown = forest.grow.__wrapped__(KEY, x, y, 3, 20, RULES)
            votes = [each.__wrapped__(grown, x) for each in (forest.predict, forest.out_of_bag)]
            return (grown.trees, forest.leaves.__wrapped__(grown.trees, x)), votes

        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        return jax.jit(traced_anew)(X, Y)

    (in_turn, votes), (at_once, other_votes) = results("cpu"), results("gpu")
    jax.tree.map(np.testing.assert_array_equal, at_once, in_turn)
    np.testing.assert_allclose(other_votes, votes, atol=1e-6)


def test_degenerate_data_and_failure_as_a_value():
    np.testing.assert_allclose(forest.predict(grow(0 * X), X)[0], np.bincount(Y) / ROWS, atol=1e-6)
    twins = forest.predict(grow(np.repeat(X[:60], 2, axis=0), np.arange(ROWS) % 2), X)
    np.testing.assert_allclose(twins, np.tile([0.5, 0.5, 0], (ROWS, 1)), atol=1e-6)
    np.testing.assert_allclose(forest.predict(grow(y=0 * Y + 2), X)[:, 2], 1, atol=1e-6)
    for bad in (grow(np.where(X > 2, np.nan, X)), grow(y=Y + 1), grow(weights=-np.ones(ROWS))):
        assert not bad.ok and np.isnan(forest.predict(bad, X)).all()


def test_relevance_finds_features_and_steers_growth():
    trees = grow(settings=RULES).trees
    relevance = np.asarray(forest.feature_relevance(trees, 9))
    counts = np.bincount(trees.feature[np.isfinite(trees.threshold)], minlength=9)
    np.testing.assert_allclose(relevance, counts / counts.sum(), atol=1e-6)
    np.testing.assert_allclose(
        forest.feature_relevance(trees, 9, 3.0), (counts + 2) / (counts.sum() + 18), atol=1e-6
    )
    assert relevance[:2].sum() > 0.7
    steered = grow(
        y=np.arange(ROWS) % 3, feature_distribution=np.array([0, 0, 50, 0, 1, 0, 0, 0, 0.0])
    )
    used = np.asarray(forest.feature_relevance(steered.trees, 9))
    assert used[2] > 0.8 and used[2] + used[4] == pytest.approx(1)


def test_pruning_merges_the_smallest_leaves():
    trees = grow().trees
    pruned = jax.device_get(forest.prune(trees, 6))
    assert (pruned.is_leaf.sum(axis=1) == np.minimum(trees.is_leaf.sum(axis=1), 6)).all()
    for index in range(20):
        sizes = [
            sorted(
                len(rows) for node, _, rows in walk(each, index, X) if each.is_split[index, node]
            )
            for each in (trees, pruned)
        ]
        assert sizes[1] == sizes[0][-5:]


@pytest.mark.usefixtures("float64")
@pytest.mark.slow
def test_vmap_over_tasks_equals_a_loop():
    def votes(y):
        return forest.predict(forest.grow(KEY, X[:24].astype(float), y, 3, 2), X.astype(float))

    tasks = jnp.stack([Y[:24], np.arange(24) % 3])
    together = jax.vmap(votes)(tasks)
    assert together.dtype == float and (together == jax.lax.map(votes, tasks)).all()


def test_binary_leaves_follow_the_map_estimate_and_have_a_gradient():
    y = np.where(np.arange(ROWS) < 3, 2, X[:, 0] > 0.5)

    def grown(variance):
        return forest.regularise(
            KEY, X, y, 2, np.array([False, True, False]), variance, 2, binary=True
        )

    found, change = jax.jvp(grown, (jnp.array(0.01),), (jnp.array(1.0),))

    def expected(leaf, variance):
        counts = np.stack([np.bincount(leaf[y == k], minlength=ROWS) for k in range(3)])
        mask = np.arange(ROWS) <= leaf.max()
        theta = forest.constrained_map(counts[2], counts[1] / counts[1].sum(), variance, mask=mask)
        mass = counts[1].sum() * np.asarray(theta)
        return mass / (mass + counts[0] + 1)

    for index, leaf in enumerate(np.asarray(forest.leaves(found.trees, X))):
        np.testing.assert_allclose(
            found.probabilities[index, :, 2], expected(leaf, 0.01), atol=1e-5
        )
        slope = (expected(leaf, 0.0101) - expected(leaf, 0.0099)) / 2e-4
        np.testing.assert_allclose(change.probabilities[index, :, 2], slope, rtol=0.02, atol=0.02)
    assert not found.probabilities[..., 1].any()
