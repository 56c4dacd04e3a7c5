"""AnomalyDINO (Damm et al., 2025) and PatchCore (Roth et al., 2022), in PyTorch."""

import functools

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter


def _pixels(path, size):
    import torch

    image = Image.open(path).convert("RGB")
    pixels = np.asarray(image.resize(size(*image.size), Image.Resampling.BICUBIC), "float32") / 255
    pixels = ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype("float32")
    return torch.tensor(pixels).permute(2, 0, 1)[None], image.size


@functools.cache
def _network(name):
    import transformers

    return transformers.AutoModel.from_pretrained(name).eval().requires_grad_(False)


def image_features(paths):
    """DINOv2's summary of each file, as `transformers` gives it, in batches of eight."""
    import torch

    pixels = torch.cat([_pixels(path, lambda *_: (224, 224))[0] for path in paths])
    network = _network("facebook/dinov2-small")
    return np.vstack([network(part).pooler_output.numpy() for part in pixels.split(8)])


class NearestPatch:
    """The distance to the nearest good patch, enlarged and smoothed."""

    def fit(self, described):
        self.bank = np.vstack([grid.reshape(-1, grid.shape[2]) for grid, _ in described])
        self.halves = np.sum(self.bank**2, axis=1) / 2
        return self

    def inspect(self, grid, size):
        rows = grid.reshape(-1, grid.shape[2])
        closeness = rows @ self.bank.T
        closeness -= self.halves
        distances = np.maximum(np.sum(rows**2, axis=1) - 2 * closeness.max(axis=1), 0)
        heat = Image.fromarray(distances.reshape(grid.shape[:2])).resize(
            size, Image.Resampling.BILINEAR
        )
        return self.pool(np.sort(distances)), gaussian_filter(np.asarray(heat), 4)


class AnomalyDino(NearestPatch):
    """The last block at 448 pixels on the short side, without masking or rotations."""

    @staticmethod
    def describe(path):
        pixels, size = _pixels(path, lambda *own: [int(448 * s / min(own)) // 14 * 14 for s in own])
        tokens = _network("facebook/dinov2-small")(pixels).last_hidden_state[0, 1:].numpy()
        tokens = tokens / np.linalg.norm(tokens, axis=1, keepdims=True)
        return tokens.reshape(pixels.shape[2] // 14, -1, tokens.shape[1]), size

    def pool(self, ordered):
        return ordered[-max(len(ordered) // 100, 1) :].mean()


class PatchCore(NearestPatch):
    """Stages 2 and 3 of ResNet-50 at 224 x 224, uncropped, and with all patches kept."""

    @staticmethod
    def describe(path):
        from torch.nn import functional

        pixels, size = _pixels(path, lambda *_: (224, 224))
        network, grids = _network("microsoft/resnet-50"), []
        hidden = network.encoder.stages[0](network.embedder(pixels))
        for stage in network.encoder.stages[1:3]:
            pooled = functional.avg_pool2d(hidden := stage(hidden), 3, 1, 1)
            grids.append(functional.interpolate(pooled, (28, 28), mode="bilinear")[0].numpy())
        return np.ascontiguousarray(np.vstack(grids).transpose(1, 2, 0)), size

    def pool(self, ordered):
        return ordered[-1]
