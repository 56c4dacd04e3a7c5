"""A network that reads a table column by column.

As in `scaling`, it computes with the library of its input, so NumPy input compiles nothing.
"""

from typing import Any, Self

import equinox as eqx
import jax
from jaxtyping import Bool, Float, PRNGKeyArray

from jaxfew.scaling import product


class ColumnNetwork(eqx.Module):
    """Maps each column's statistics to outputs for that column, and to outputs for the table.

    All columns share the weights and see each other only through a mean, so their order
    changes nothing. The last row of each layer is its bias.
    """

    layers: tuple[Float[Any, "_ _"], ...]

    @classmethod
    def create(
        cls, inputs: int, per_column: int, per_table: int, key: PRNGKeyArray, width: int = 32
    ) -> Self:
        """An untrained network. All of its outputs are 0."""
        hidden = (inputs, width), (width, width), (2 * width, width), (2 * width, width)
        layers = [
            jax.random.normal(own, (rows + 1, columns)) / rows**0.5
            for own, (rows, columns) in zip(jax.random.split(key, 4), hidden, strict=True)
        ]
        heads = [jax.numpy.zeros((width + 1, size)) for size in (per_column, per_table)]
        return cls((*layers, *heads))

    def __call__(
        self, statistics: Float[Any, "d inputs"], mask: Bool[Any, " d"] | None = None
    ) -> tuple[Float[Any, "d per_column"], Float[Any, " per_table"]]:
        """Columns for which `mask` is false have no effect on the others, or on the table."""
        xp = statistics.__array_namespace__()
        shares = xp.ones_like(statistics[:, 0]) if mask is None else mask.astype(statistics.dtype)
        shares = shares / xp.maximum(shares.sum(), 1)

        def layer(index: int, x: Any) -> Any:
            weights = xp.asarray(self.layers[index], x.dtype)
            return product(x, weights[:-1]) + weights[-1]

        own = xp.tanh(layer(1, xp.tanh(layer(0, statistics))))
        pooled = product(shares, own)
        own = xp.tanh(layer(2, xp.concat([own, xp.broadcast_to(pooled, own.shape)], axis=1)))
        table = xp.tanh(layer(3, xp.concat([pooled, product(shares, own)])))
        return layer(4, own), layer(5, table)
