import jax
import numpy as np
import pytest
from scipy.special import erf, expit, softmax

from jaxfew import vision
from jaxfew.vision.dino import _antialiased, _bicubic
from tests.checks import assert_close
from tests.weights import WIDTH, tiny_dino


def plainly(tensors, image, blocks, kept=slice(None)):
    """The network as published, in float64, at the size of its position table."""

    def layer(name, x):
        weight, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
        if weight.ndim > 1:
            return x @ weight.reshape(len(weight), -1).T + bias
        return (x - x.mean(1, keepdims=True)) / np.sqrt(
            x.var(1, keepdims=True) + 1e-6
        ) * weight + bias

    pixels = ((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    patches = [pixels[:, r : r + 14, c : c + 14].ravel() for r in (0, 14, 28) for c in (0, 14, 28)]
    x = layer("embeddings.patch_embeddings.projection", np.array(patches))
    x = (
        np.vstack([tensors["embeddings.cls_token"][0], x])
        + tensors["embeddings.position_embeddings"][0]
    )
    x = np.vstack([x[:1], *tensors.get("embeddings.register_tokens", []), x[1:][kept]])
    for at in (f"encoder.layer.{index}." for index in range(blocks)):
        normed = layer(at + "norm1", x)
        parts = (
            np.split(layer(f"{at}attention.attention.{n}", normed), 2, 1)
            for n in ("query", "key", "value")
        )
        heads = [
            softmax(q @ k.T / (WIDTH / 2) ** 0.5, 1) @ v for q, k, v in zip(*parts, strict=True)
        ]
        x = (
            x
            + layer(at + "attention.output.dense", np.hstack(heads))
            * tensors[at + "layer_scale1.lambda1"]
        )
        if at + "mlp.fc1.bias" in tensors:
            hidden = layer(at + "mlp.fc1", layer(at + "norm2", x))
            change = layer(at + "mlp.fc2", hidden * (1 + erf(hidden / 2**0.5)) / 2)
        else:
            gate, hidden = np.split(layer(at + "mlp.weights_in", layer(at + "norm2", x)), 2, 1)
            change = layer(at + "mlp.weights_out", gate * expit(gate) * hidden)
        x = x + change * tensors[at + "layer_scale2.lambda1"]
    return layer("layernorm", x)


@pytest.mark.parametrize("gated", [False, True])
def test_it_equals_the_plain_network_after_any_block(gated, rng):
    config, tensors = tiny_dino(gated=gated)
    network, images = vision.Dino.from_tensors(config, tensors), rng.random((2, 45, 42, 3))
    for block in (1, 2):
        expected, found = plainly(tensors, images[0], block), network(images[0], block)
        assert_close(found, (expected[0], expected[1:].reshape(3, 3, -1)), 1e-4)
    assert_close(jax.vmap(network.image_features)(images)[0], expected[0], 1e-4)


def test_positions_are_resampled_as_in_pytorch():
    # From torch.nn.functional.interpolate(mode="bicubic") on the row 1, 4, 2.
    assert_close(
        _bicubic(3, 5) @ np.array([1.0, 4, 2]), np.array([0.712, 2.308, 4.0, 2.992, 1.808]), 1e-4
    )
    # The same with antialias=True, on the row 1, 4, 2, 7, 3.
    assert_close(
        _antialiased(5, 3) @ np.array([1.0, 4, 2, 7, 3]), np.array([2.1538, 3.7256, 4.7538]), 1e-4
    )


def test_registers_take_part_and_dropped_patches_do_not(rng):
    config, tensors = tiny_dino()
    tensors["embeddings.register_tokens"] = rng.normal(size=(1, 4, WIDTH)).astype("float32")
    network, image = vision.Dino.from_tensors(config, tensors), rng.random((42, 42, 3))
    assert_close(network(image).patches.reshape(9, -1), plainly(tensors, image, 2)[5:], 1e-4)
    kept = np.array([0, 4, 5, 7])
    expected = np.stack([plainly(tensors, image, block, kept)[5:] for block in (1, 2)], axis=1)
    assert_close(network.patch_features(image, (1, 2), kept), expected, 1e-4)
