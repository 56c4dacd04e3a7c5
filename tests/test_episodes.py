import jax
import numpy as np

from jaxfew import episodes


def test_episodes_are_disjoint_and_draw_large_enough_classes_evenly(rng):
    labels = rng.permutation(np.repeat([3, 7, 8, 20, 21], [5, 4, 60, 9, 4]))
    draw = jax.jit(jax.vmap(lambda key: episodes.sample(key, labels, 2, 2, 3)))
    found = jax.device_get(draw(jax.random.split(jax.random.key(0), 900)))
    rows = np.hstack([found.support, found.queries])
    own = np.hstack([found.support_labels, found.query_labels])
    assert found.ok.all() and all(len(set(each)) == 10 for each in rows.tolist())
    assert (labels[rows] == np.take_along_axis(found.classes, own, axis=1)).all()
    classes, counts = np.unique(found.classes, return_counts=True)
    assert classes.tolist() == [3, 8, 20] and abs(counts - 600).max() < 50
    assert len(np.unique(found.support)) == 74
    assert not episodes.sample(jax.random.key(0), labels, 4, 2, 3).ok
