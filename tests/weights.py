"""A tiny DINOv2 with random weights, in Hugging Face's layout."""

import json

import numpy as np
import safetensors.numpy

WIDTH = 16


def tiny_dino(seed=0, gated=False, blocks=2):
    rng, tensors = np.random.default_rng(seed), {}

    def add(name, *shape, centre=0.0, spread=0.1):
        tensors[name] = rng.normal(centre, spread, shape).astype("float32")

    def layer(name, *shape):
        add(f"{name}.weight", *shape, centre=float(len(shape) == 1), spread=0.2 / len(shape))
        add(f"{name}.bias", shape[0])

    add("embeddings.cls_token", 1, 1, WIDTH)
    add("embeddings.position_embeddings", 1, 10, WIDTH)
    layer("embeddings.patch_embeddings.projection", WIDTH, 3, 14, 14)
    layer("layernorm", WIDTH)
    for prefix in (f"encoder.layer.{index}." for index in range(blocks)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layer(f"{prefix}attention.{name}", WIDTH, WIDTH)
        for half in "12":
            layer(f"{prefix}norm{half}", WIDTH)
            add(f"{prefix}layer_scale{half}.lambda1", WIDTH, centre=1.0)
        layer(prefix + ("mlp.weights_in" if gated else "mlp.fc1"), 48 if gated else 24, WIDTH)
        layer(prefix + ("mlp.weights_out" if gated else "mlp.fc2"), WIDTH, 24)
    config = {"model_type": "dinov2", "num_hidden_layers": blocks, "num_attention_heads": 2}
    return config | {"layer_norm_eps": 1e-6, "use_swiglu_ffn": gated}, tensors


def save_tiny_dino(folder, seed=0):
    config, tensors = tiny_dino(seed)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
