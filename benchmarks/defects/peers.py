"""AnomalyDINO (Damm et al., 2025) and PatchCore (Roth et al., 2022), in PyTorch."""

import functools

import numpy as np
from PIL import Image
from scipy import ndimage


def _pixels(path, size, angle=0):
    import torch

    image = Image.open(path).convert("RGB")
    if angle:
        import cv2

        turn = cv2.getRotationMatrix2D((image.width / 2, image.height / 2), angle, 1)
        turned = cv2.warpAffine(np.asarray(image), turn, image.size, borderMode=cv2.BORDER_DEFAULT)
        image = Image.fromarray(turned)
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
    """The squared distance to the nearest good patch, enlarged and smoothed."""

    angles = (0,)

    def fit(self, paths):
        grids = (self.describe(path, angle)[0] for path in paths for angle in self.angles)
        self.bank = np.vstack([self.rows(grid) for grid in grids])
        self.halves = np.sum(self.bank**2, axis=1) / 2
        return self

    def rows(self, grid):
        return grid.reshape(-1, grid.shape[2])

    def distances(self, grid):
        rows, closest = self.rows(grid), []
        for start in range(0, len(self.bank), 2048):  # So that the products stay in the cache.
            closeness = rows @ self.bank[start : start + 2048].T
            closeness -= self.halves[start : start + 2048]
            closest.append(closeness.max(axis=1))
        squares = np.sum(rows**2, axis=1) - 2 * np.max(closest, axis=0)
        return squares.clip(0).reshape(grid.shape[:2])

    def inspect(self, path):
        grid, size = self.describe(path)
        distances = self.distances(grid) * self.foreground(grid)
        return self.pool(distances), self.heat_map(distances, size)

    def foreground(self, grid):
        return np.ones(grid.shape[:2], bool)

    @staticmethod
    def heat_map(distances, size):
        heat = Image.fromarray(distances).resize(size, Image.Resampling.BILINEAR)
        return ndimage.gaussian_filter(np.asarray(heat), 4)


class AnomalyDino(NearestPatch):
    """The last block at 448 pixels on the short side, with eight rotations of each good image."""

    angles = range(0, 360, 45)

    @staticmethod
    def describe(path, angle=0):
        pixels, size = _pixels(path, lambda *own: [int(448 * s / min(own)) for s in own], angle)
        rows, columns = (side // 14 for side in pixels.shape[2:])
        found = _network("facebook/dinov2-small")(pixels[..., : 14 * rows, : 14 * columns])
        return found.last_hidden_state[0, 1:].numpy().reshape(rows, columns, -1), size

    def rows(self, grid):
        return super().rows(grid / np.linalg.norm(grid, axis=2, keepdims=True))

    def foreground(self, grid):
        """Where the first principal component exceeds 10, with the sign that keeps the middle."""
        from sklearn.decomposition import PCA

        first = PCA(1, svd_solver="randomized", random_state=0).fit_transform(super().rows(grid))
        first = first.reshape(grid.shape[:2])
        middle = first[tuple(slice(int(0.2 * n), int(0.8 * n)) for n in first.shape)]
        kept = (first if np.mean(middle > 10) > 0.35 else -first) > 10
        return ndimage.minimum_filter(ndimage.maximum_filter(kept, 5), 3)

    @staticmethod
    def pool(distances):
        return np.sort(distances.ravel())[-max(distances.size // 100, 1) :].mean()


class PatchCore(NearestPatch):
    """Stages 2 and 3 of ResNet-50 at 224 x 224, uncropped, and with all patches kept."""

    @staticmethod
    def describe(path, angle=0):
        from torch.nn import functional

        pixels, size = _pixels(path, lambda *_: (224, 224))
        network, grids = _network("microsoft/resnet-50"), []
        hidden = network.encoder.stages[0](network.embedder(pixels))
        for stage in network.encoder.stages[1:3]:
            pooled = functional.avg_pool2d(hidden := stage(hidden), 3, 1, 1)
            grids.append(functional.interpolate(pooled, (28, 28), mode="bilinear")[0].numpy())
        return np.ascontiguousarray(np.vstack(grids).transpose(1, 2, 0)), size

    @staticmethod
    def pool(distances):
        return distances.max()
