"""Defect localisation on the magnetic tiles, beside the nearest-neighbour methods."""

import functools
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.defects.peers import AnomalyDino, NearestPatch, PatchCore
from benchmarks.report import data_folder, missed, print_header, print_row
from benchmarks.timing import compare, duration, time_peers, timed
from jaxfew import oneclass, store
from jaxfew.estimators import DefectDetector, FewExamplesWarning
from jaxfew.estimators.defects.localisation import PixelCounts
from jaxfew.estimators.defects.parts import same_parts, signature
from jaxfew.estimators.inspection import Inspection
from jaxfew.features.patches import DinoPatches
from jaxfew.readers import find_images, read_image

DRAWS = 5
warnings.simplefilter("ignore", FewExamplesWarning)


def tiles():
    """The good training images, and every sixth good and third flawed test image."""
    folder = data_folder("magnetic_tile")
    test = find_images(folder / "test")
    good = [path for path in test if path.parent.name == "good"]
    return (
        find_images(folder / "train"),
        good[2::6],
        [path for path in test if path not in good][1::3],
    )


def draw(paths, count, seed):
    return [paths[index] for index in np.random.default_rng(seed).permutation(len(paths))[:count]]


@functools.cache
def mask_of(path):
    if path.parent.name == "good":
        return np.zeros(read_image(path).shape[:2], bool)
    return (
        read_image(path.parents[2] / "ground_truth" / path.parent.name / f"{path.stem}_mask.png")[
            ..., 0
        ]
        > 0.5
    )


def measure(inspect, good, flawed):
    counts, scores = PixelCounts(), []
    for path in good + flawed:
        score, heat = inspect(path)
        scores.append(score)
        counts.add(heat, mask_of(path))
    return (
        roc_auc_score(np.arange(len(scores)) >= len(good), scores),
        counts.auc,
        counts.region_overlap,
    )


class Remembering(DefectDetector):
    """Computes each image's DINOv2 features once for all draws."""

    known = {}  # noqa: RUF012

    def _patcher(self, *arguments):
        known = self.known

        class Remembered(DinoPatches):
            def __call__(self, *key):
                return known[key] if key in known else known.setdefault(key, super().__call__(*key))

        return Remembered(**vars(super()._patcher(*arguments)))


def of_detector(model):
    def inspect(path):
        found = model.inspect(path)
        return found.novelty, found.heat_map()

    return inspect


def nearest_on_own_features(model, train):
    """All patches that the detector saw, with its weights at the rim and its pooling."""
    views = [model.state.patches(path) for path in train]
    turned = [
        model.state.patcher.more_like(path, None, model.state.tones, view)[None]
        for path, view in zip(train, views, strict=True)
    ]
    bank = (
        NearestPatch()
        .fit([(grid, None) for grid in [*(view.features for view in views), *turned]])
        .bank
    )

    def inspect(path):
        features, trust, area, shape = model.state.patches(path)
        distances = (1 - (features.reshape(trust.size, -1) @ bank.T).max(axis=1)).clip(0).reshape(
            trust.shape
        ) * trust
        return oneclass.image_novelty(distances.ravel()), Inspection(
            distances, area, shape, np.inf
        ).heat_map()

    return inspect


def magnetic_tiles():
    """Magnetic tiles

    Image AUC / pixel AUC / AUPRO over five draws, on every sixth good and every third flawed test
    image (155), since the peers are slow. "Nearest patch" has jaxfew's own features, maps and
    pooling, and all of its patches. AnomalyDINO runs without masking and rotations. PatchCore has
    ResNet-50 in place of the wide one, and keeps all patches. The defaults were chosen on two other
    samples of the test images, of which one overlaps this one. The strength of the maps' blending
    was chosen after a look at this sample.
    """
    pool, good, flawed = tiles()
    described = {peer: functools.cache(peer.describe) for peer in (AnomalyDino, PatchCore)}

    def of_peer(peer, train):
        model = peer().fit(map(described[peer], train))
        return lambda path: model.inspect(*described[peer](path))

    print_header(
        "Good images", "jaxfew", "Nearest patch", "AnomalyDINO", "PatchCore", "jaxfew, HOG"
    )
    for count in (1, 4, 16):
        results = []
        for seed in range(DRAWS):
            model = Remembering().fit(train := draw(pool, count, seed))
            methods = [of_detector(model), nearest_on_own_features(model, train)]
            methods += [of_peer(peer, train) for peer in described]
            methods.append(of_detector(DefectDetector(features="hog").fit(train)))
            results.append([measure(method, good, flawed) for method in methods])
        print_row(
            count, *(" / ".join(f"{v:.3f}" for v in each) for each in np.mean(results, axis=0))
        )


def all_tiles():
    """All test tiles

    The mean of five draws on all 695 test images, which include those that the defaults were chosen
    on. The good images that score highest show stains and scratches, and many of the missed flaws
    are thin cracks along the grinding marks. Other blocks, sizes and normalisations of DINOv2 do
    not close the gap, nor do its attention's keys, queries and values.

    The last column is the image AUC before and after `add --novel` with one photo of each kind of
    flaw, without the test images that look like shots of the same parts.
    """
    folder = data_folder("magnetic_tile")
    pool, test = find_images(folder / "train"), find_images(folder / "test")
    kinds = np.array([path.parent.name for path in test])
    good, flawed = ([p for p in test if (p.parent.name == "good") == g] for g in (True, False))
    print_header("Good images", "Image AUC", "Target", "Pixel AUC", "AUPRO", "Five flawed photos")
    for count, target in ((1, 0.88), (4, 0.93), (16, 0.95)):
        models = [Remembering().fit(draw(pool, count, seed)) for seed in range(DRAWS)]
        image, *pixel = np.mean([measure(of_detector(m), good, flawed) for m in models], axis=0)
        taught = ""
        if count == 4:
            areas = [_with_flaws(model, test, kinds, seed) for seed, model in enumerate(models)]
            taught = "{:.3f} to {:.3f}".format(*np.mean(areas, axis=0))
        verdict = f"{target}{missed(image >= target)}"
        print_row(count, f"{image:.3f}", verdict, *(f"{each:.3f}" for each in pixel), taught)


def _with_flaws(model, test, kinds, seed):
    rng, flawed = np.random.default_rng(seed), np.flatnonzero(kinds != "good")
    shown = [rng.choice(np.flatnonzero(kinds == kind)) for kind in np.unique(kinds[flawed])]
    parts = same_parts(np.array([signature(model.state.patches(p)) for p in test]))
    others = np.flatnonzero(~np.isin(parts, parts[shown]))[::3]

    def area():
        scores = model.score_samples([test[index] for index in others])
        return roc_auc_score(kinds[others] == "good", scores)

    before = area()
    model.calibrate([test[index] for index in shown])
    return before, area()


def many_good_images():
    """From 10 to 1,000 good images

    `DefectDetector` on good tiles, some of them mirrored to make up the number. The first row
    includes compiling.
    """
    folder = data_folder("magnetic_tile")
    paths = [path for path in find_images(folder) if path.parent.name == "good"]
    photos = [np.asarray(Image.open(path).convert("L")) for path in draw(paths, len(paths), 0)]
    photos += [photo[:, ::-1] for photo in photos]
    print_header("Good images", "Fit", "Model file", "Scoring an image")
    for count in (10, 100, 1000):
        fitting, model = timed(lambda count=count: DefectDetector().fit(photos[:count]))
        scoring = min(timed(lambda m=model: m.score_samples(photos[-10:]))[0] for _ in range(2))
        with tempfile.TemporaryDirectory() as scratch:
            store.save(model, path := Path(scratch, "model"))
            size = f"{path.stat().st_size / 1e6:.1f} MB"
        print_row(f"{count:,}", duration(fitting), size, duration(scoring / 10))


def tile_false_alarms():
    """False alarms on tiles

    20 draws of 40 good images, on the same sample. Past 16 images the AUC stops rising and **falls
    by about a point**, since the kept patches favour oddities. That is also what keeps a false
    alarm that was taken back.
    """
    (pool, good, flawed), results = tiles(), []
    for seed in range(20):
        model = Remembering().fit(draw(pool, 40, seed))
        scores, truth = (
            model.score_samples(good + flawed),
            np.arange(len(good + flawed)) >= len(good),
        )
        rates = [
            np.mean(scores[~truth] < model.set_params(false_alarm_rate=r).offset_)
            for r in (0.05, 0.1)
        ]
        results.append([model.parts_.max() + 1, *rates, roc_auc_score(truth, -scores)])
    print_header("Parts among 40 images", "False alarms at 5%", "At 10%", "Image AUC")
    print_row(*(f"{value:.3f}" for value in np.mean(results, axis=0)))


def defect_speed():
    pool, good, _ = tiles()
    train, paths = draw(pool, 16, 0), good[::12]
    model = DefectDetector().fit(train)
    for kind in (AnomalyDino, PatchCore):
        peer = kind().fit(map(kind.describe, train))
        peers = time_peers(
            **{kind.__name__: lambda p=peer: [p.inspect(*p.describe(path))[1] for path in paths]}
        )

        def same_sizes(ours, theirs):
            assert [each.shape for each in ours] == [each.shape for each in theirs]

        compare(
            f"{len(paths)} files to heat maps",
            "float32",
            lambda: [*model.heat_maps(paths)],
            peers,
            2,
            same_sizes,
        )
