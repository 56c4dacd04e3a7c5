"""DINOv2 (Oquab et al., 2023), a vision transformer whose features need no fine-tuning."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxfew.compiling import compiled
from jaxfew.linalg import matmul

Tokens = Float[Array, "tokens width"]

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Affine(NamedTuple):
    weight: Array
    bias: Array


class _Block(NamedTuple):
    """The norms' gains and the layer scales are multiplied into the products beside them."""

    query: Affine
    key: Affine
    value: Affine
    mix: Affine
    expand: Affine
    contract: Affine


class Features(NamedTuple):
    image: Float[Array, " width"]
    patches: Float[Array, "rows columns width"]


def _linear(layer: Affine, x: Array) -> Array:
    return matmul(x, layer.weight.T) + layer.bias


def _bicubic(old: int, new: int) -> Float[Array, "new old"]:
    """Resampling as in PyTorch, whose cubic differs from that of `jax.image`."""
    position = (jnp.arange(new) + 0.5) * (old / new) - 0.5
    taps = jnp.floor(position)[:, None] + jnp.arange(-1, 3)
    gap = abs(taps - position[:, None])
    weights = jnp.where(
        gap <= 1, (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (gap - 1) * (gap - 2) ** 2
    )
    return jnp.sum(
        jax.nn.one_hot(jnp.clip(taps, 0, old - 1).astype(int), old) * weights[..., None], axis=1
    )


class Dino(eqx.Module):
    """Build one with `from_tensors`, from what `readers.read_weights` gives."""

    patch: Affine
    first_token: Float[Array, " width"]
    places: Float[Array, "side side width"]
    blocks: tuple[_Block, ...]
    norm: Affine
    heads: int = eqx.field(static=True)
    epsilon: float = eqx.field(static=True)
    mean: tuple[float, ...] = eqx.field(static=True, default=_MEAN)
    deviation: tuple[float, ...] = eqx.field(static=True, default=_DEVIATION)

    @classmethod
    def from_tensors(cls, config: Mapping[str, Any], tensors: Mapping[str, Any]) -> Dino:
        """From the `config` and `tensors` that `readers.read_weights` gives."""

        def get(name: str) -> Affine:
            return Affine(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

        def block(prefix: str) -> _Block:
            def after(norm: str, name: str) -> Affine:
                (gain, shift), (weight, bias) = get(prefix + norm), get(prefix + name)
                return Affine(weight * gain, bias + (weight * shift).sum(axis=1))

            def before(scale: str, name: str) -> Affine:
                factor, (weight, bias) = tensors[f"{prefix}{scale}.lambda1"], get(prefix + name)
                return Affine(weight * factor[:, None], bias * factor)

            gated = config.get("use_swiglu_ffn")
            expand, contract = ("weights_in", "weights_out") if gated else ("fc1", "fc2")
            return _Block(
                **{
                    n: after("norm1", f"attention.attention.{n}") for n in ("query", "key", "value")
                },
                mix=before("layer_scale1", "attention.output.dense"),
                expand=after("norm2", f"mlp.{expand}"),
                contract=before("layer_scale2", f"mlp.{contract}"),
            )

        places = tensors["embeddings.position_embeddings"][0]
        weight, bias = get("embeddings.patch_embeddings.projection")
        side = math.isqrt(len(places) - 1)
        model = cls(
            Affine(weight.transpose(2, 3, 1, 0), bias),
            tensors["embeddings.cls_token"][0, 0] + places[0],
            places[1:].reshape(side, side, -1),
            tuple(block(f"encoder.layer.{i}.") for i in range(config["num_hidden_layers"])),
            get("layernorm"),
            config["num_attention_heads"],
            config["layer_norm_eps"],
            tuple(config.get("image_mean", _MEAN)),
            tuple(config.get("image_std", _DEVIATION)),
        )
        return jax.device_put(model)

    @property
    def patch_size(self) -> int:
        return len(self.patch.weight)

    def __call__(self, image: Float[Any, "height width 3"], block: int | None = None) -> Features:
        """The normalised tokens after so many blocks, by default all.

        The image is RGB in [0, 1], of any size. Pixels beyond the last whole patch are left out.
        """
        rows, columns = (size // self.patch_size for size in image.shape[:2])
        tokens = self._encode(image, block, wanted=None)
        return Features(tokens[0], tokens[1:].reshape(rows, columns, -1))

    def image_features(
        self, image: Float[Any, "height width 3"], block: int | None = None
    ) -> Array:
        """`self(image, block).image`, without the work that only the patches need."""
        return self._encode(image, block, wanted=1)[0]

    def _encode(self, image: Array, block: int | None, wanted: int | None) -> Tokens:
        chex.assert_shape(image, (None, None, 3))
        chex.assert_scalar_in(len(self.blocks) if block is None else block, 1, len(self.blocks))
        # Block by block, so that one compiled program serves them all.
        tokens, (*earlier, last) = (
            _embed(self.patch, self.first_token, self.places, image, self.mean, self.deviation),
            self.blocks[:block],
        )
        for each in earlier:
            tokens = _transform(each, tokens, self.heads, self.epsilon, None)
        return _finish(
            self.norm, _transform(last, tokens, self.heads, self.epsilon, wanted), self.epsilon
        )


@compiled
def _embed(
    patch: Affine, first_token: Array, places: Array, image: Array, mean: Any, deviation: Any
) -> Tokens:
    size, width = len(patch.weight), len(first_token)
    rows, columns = image.shape[0] // size, image.shape[1] // size
    chex.assert_scalar_positive(rows * columns)
    pixels = (image[: rows * size, : columns * size] - jnp.array(mean)) / jnp.array(deviation)
    pixels = pixels.reshape(rows, size, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
    tokens = matmul(pixels.astype(places.dtype), patch.weight.reshape(-1, width)) + patch.bias
    down, across = (_bicubic(len(places), count).astype(places.dtype) for count in (rows, columns))
    places = matmul(across, matmul(down, places.reshape(len(places), -1)).reshape(rows, -1, width))
    return jnp.vstack([first_token, tokens + places.reshape(-1, width)])


def _standardise(tokens: Tokens, epsilon: float) -> Tokens:
    centred = tokens - tokens.mean(axis=1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=1, keepdims=True) + epsilon)


@compiled
def _finish(norm: Affine, tokens: Tokens, epsilon: float) -> Tokens:
    return _standardise(tokens, epsilon) * norm.weight + norm.bias


@compiled
def _transform(
    block: _Block, tokens: Tokens, heads: int, epsilon: float, wanted: int | None
) -> Tokens:
    """One block, for the first `wanted` tokens."""
    x, tokens = _standardise(tokens, epsilon), tokens[:wanted]
    query, key, value = (
        _linear(layer, rows).reshape(len(rows), heads, -1).swapaxes(0, 1)
        for layer, rows in ((block.query, x[:wanted]), (block.key, x), (block.value, x))
    )
    logits = matmul(query * query.shape[-1] ** -0.5, key.mT)
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
    attended = matmul(weights, value) / weights.sum(axis=-1, keepdims=True)
    tokens += _linear(block.mix, attended.swapaxes(0, 1).reshape(tokens.shape))
    hidden = _linear(block.expand, _standardise(tokens, epsilon))
    if hidden.shape[1] == block.contract.weight.shape[1]:
        hidden = hidden * (0.5 + 0.5 * jax.lax.erf(hidden * 0.5**0.5))
    else:
        gate, hidden = jnp.split(hidden, 2, axis=1)
        hidden = jax.nn.silu(gate) * hidden
    return tokens + _linear(block.contract, hidden)
