"""Defect detection on the magnetic tiles, which have enough photos to train on many."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.defects.products import of_detector
from benchmarks.defects.samples import DRAWS, TILES, Remembering, draw, photos
from benchmarks.report import data_folder, print_header, print_row
from benchmarks.timing import duration, timed
from jaxfew import store
from jaxfew.estimators import DefectDetector
from jaxfew.readers import find_images


def magnetic_tiles():
    """Magnetic tiles

    Five draws from all 216 training images, tested on every sixth good and every third flawed test
    image (155). The defaults were chosen on test images that overlap these. The good images that
    score highest show stains and scratches, and many of the missed flaws are thin cracks along the
    grinding marks. From 16 images, **false alarms exceed the promise**.
    With HOG features, the image AUC is below 0.6.
    """
    pool, good, flawed = photos(TILES)
    print_header(
        "Good images", "Image AUC", "Pixel AUC", "AUPRO", "Promised", "False alarms", "Caught"
    )
    for count in (1, 4, 16):
        models = (Remembering().fit(draw(pool, count, seed)) for seed in range(DRAWS))
        means = np.mean([of_detector(each, good[2::6], flawed[1::3]) for each in models], axis=0)
        print_row(count, *(f"{v:.3f}" for v in means[:3]), *(f"{v:.1%}" for v in means[3:]))


def many_good_images():
    """From 20 to 200 good images

    `DefectDetector` on good tiles. The first row
    includes compiling.
    """
    folder = data_folder("magnetic_tile")
    paths = [path for path in find_images(folder) if path.parent.name == "good"]
    shots = [np.asarray(Image.open(path).convert("L")) for path in draw(paths, 200, 0)]
    print_header("Good images", "Fit", "Model file", "Scoring an image")
    for count in (20, 200):
        fitting, model = timed(lambda count=count: DefectDetector().fit(shots[:count]))
        scoring = min(timed(lambda m=model: m.score_samples(shots[-10:]))[0] for _ in range(2))
        with tempfile.TemporaryDirectory() as scratch:
            store.save(model, path := Path(scratch, "model"))
            size = f"{path.stat().st_size / 1e6:.1f} MB"
        print_row(f"{count:,}", duration(fitting), size, duration(scoring / 10))
