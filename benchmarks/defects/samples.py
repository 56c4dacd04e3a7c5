"""The photos of each product that the defect benchmarks use, and what the peers find in them."""

import functools
import os
import warnings

import joblib
import numpy as np

from benchmarks.defects import peers
from benchmarks.report import data_folder
from jaxfew.estimators import DefectDetector, FewExamplesWarning
from jaxfew.features.dino_patches import DinoPatches
from jaxfew.features.views import ORIGINAL
from jaxfew.readers import find_images

TUNED_ON = ("screw", "toy", "casting", "weld", "cookie")
SET_ASIDE = ("bottle", "paper_bdp01", "paper_brg01")
TILES = "magnetic_tile"
DRAWS = 5
warnings.simplefilter("ignore", FewExamplesWarning)


def draw(paths, count, seed):
    return [paths[index] for index in np.random.default_rng(seed).permutation(len(paths))[:count]]


@functools.cache
def photos(name):
    """All good training photos, good test photos and flawed test photos."""
    folder = data_folder(name) if name == TILES else data_folder("products") / name
    test = find_images(folder / "test")
    good = [path for path in test if path.parent.name == "good"]
    return find_images(folder / "train"), good, [path for path in test if path not in good]


def sample(name):
    """Up to 18 photos to draw from, 20 good ones to test and 30 flawed ones."""
    return [draw(paths, n, 1) for paths, n in zip(photos(name), (18, 20, 30), strict=True)]


@joblib.Memory(os.environ.get("JAXFEW_KEEP"), verbose=0).cache
def peer_distances(peer_name, name):
    """For each test photo, its size, its foreground, and its distances to each training photo."""
    (pool, good, flawed), kind = sample(name), getattr(peers, peer_name)
    models, found = [kind().fit([path]) for path in pool], {}
    for path in good + flawed:
        grid, size = kind.describe(path)
        distances = {own: each.distances(grid) for own, each in zip(pool, models, strict=True)}
        found[path] = size, models[0].foreground(grid), distances
    return found


@joblib.Memory(os.environ.get("JAXFEW_KEEP"), verbose=0).cache(ignore=["compute"])
def _kept_patches(key, compute):
    return compute()


class Remembering(DefectDetector):
    """Computes each file's DINOv2 features once for all draws."""

    known = {}  # noqa: RUF012

    def _patcher(self, *arguments):
        known = self.known

        class Remembered(DinoPatches):
            def __call__(self, item, scene, view=ORIGINAL):
                if isinstance(item, np.ndarray):
                    return super().__call__(item, scene, view)
                if focus := self.focus:
                    # The first photos' direction matters only as the axis of a mirror.
                    axis = focus.axis if view.mirrored and not focus.aligned else None
                    focus = focus.count, focus.side, focus.least, focus.aligned, axis
                key = str(item), view, focus, self.size, self.blocks, self.backbone.source
                if key not in known:
                    compute = functools.partial(super().__call__, item, scene, view)
                    known[key] = _kept_patches(repr(key), compute)
                return known[key]

        return Remembered(**vars(super()._patcher(*arguments)))
