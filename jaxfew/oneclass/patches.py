"""Defect localisation (thesis 5.7): a one-class GP on the patches of good images."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew import gp
from jaxfew.compiling import compiled

_WORST = 3


@compiled
def patch_novelty(
    good: gp.Posterior, patches: Float[Any, "n d"], flawed: gp.Posterior | None = None
) -> Float[Array, " n"]:
    """Minus the logarithm of the variance that good patches explain: 0 for a known patch.

    A patch that a posterior on known flaws explains counts up to double. Both kernels need
    a diagonal of 1.
    """
    novelty = jnp.maximum(-gp.log_explained_variance(good, patches), 0)
    return novelty if flawed is None else novelty * (2 - gp.predict(flawed, patches)[1])


def image_novelty(novelty: Float[Any, "*images patches"]) -> Float[Any, "*images"]:
    """The mean of the three most novel patches, of JAX or NumPy arrays.

    One alone is often noise, and a share of all would hide a small flaw in a large image.
    """
    return novelty.__array_namespace__().sort(novelty, axis=-1)[..., -_WORST:].mean(axis=-1)
