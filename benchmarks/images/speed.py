"""Image features beside OpenCV and `transformers`, on photos from Caltech-101."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.images.actions import video_speed
from benchmarks.report import print_header, print_row
from benchmarks.timing import HEADER, best_time, compare, duration, time_peers
from jaxfew import vision
from jaxfew.estimators import DinoFeatures, GPClassifier, HogFeatures, OnImages
from jaxfew.readers import read_image


def photos(count):
    paths, labels = datasets.caltech()
    chosen = np.random.default_rng(0).permutation(len(paths))[:count]
    return paths[chosen], labels[chosen]


def dense_sift():
    import cv2

    images = [
        (255 * vision.grey(read_image(path, lambda _: (240, 320)))).astype("uint8")
        for path in photos(8)[0]
    ]
    grid = vision.Grid(8, (4, 8))
    # OpenCV's cell is 1.5 times the size, and it counts pixels from their centres.
    points = [
        cv2.KeyPoint(column - 0.5, row - 0.5, cell / 1.5, 0)
        for cell in grid.cells
        for row in grid.centres(240, cell)
        for column in grid.centres(320, cell)
    ]

    def opencv(threads):
        cv2.setNumThreads(threads)
        return [cv2.SIFT_create(sigma=1.0).compute(image, points)[1] for image in images]

    def alike(ours, theirs):
        """OpenCV's angles run the other way."""
        mirrored = np.reshape(theirs, (-1, 16, 8))[:, :, -np.arange(8) % 8].reshape(-1, 128)
        values = np.reshape(ours, (-1, 128))
        assert np.median(np.sum(values * mirrored, axis=1) / 512) > 0.97

    peers = time_peers(OpenCV=lambda: opencv(-1), OpenCV_on_one_thread=lambda: opencv(1))
    compare(
        "Dense SIFT, 8 images",
        "float32",
        lambda: [vision.dense_sift(image / np.float32(255), grid).values for image in images],
        peers,
        3,
        alike,
    )


def frames_a_second():
    paths, labels = photos(300)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.jpg") for index in range(len(paths))]
        for path, file in zip(paths, files, strict=True):
            Image.open(path).convert("RGB").resize((320, 240)).save(file)
        model = OnImages(GPClassifier(), "sift").fit(files[20:], labels[20:])
        _, first, best = best_time(lambda: [model.predict([file]) for file in files[:20]])
    times = f"{20 / best:.0f} frames/s", duration(max(first - best, 0)), "", "", ""
    print_row("File to class with SIFT words, one at a time", "float32", *times, "30 frames/s")


def dino():
    import transformers

    images = np.array([read_image(path, lambda _: (224, 224)) for path in photos(16)[0]])
    network, ours = (
        transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval(),
        DinoFeatures().fit(images),
    )

    def theirs(batch):
        import torch

        pixels = (
            torch.tensor((images - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
            .float()
            .permute(0, 3, 1, 2)
        )
        with torch.inference_mode():
            return torch.cat(
                [network(part).last_hidden_state for part in pixels.split(batch)]
            ).numpy()

    def check(found, tokens):
        np.testing.assert_allclose(
            found * np.linalg.norm(tokens[:, 0], axis=1, keepdims=True), tokens[:, 0], atol=1e-3
        )
        patches = ours.backbone_.network()(images[0]).patches
        np.testing.assert_allclose(patches.reshape(256, -1), tokens[0, 1:], atol=1e-3)

    peers = time_peers(transformers=lambda: theirs(1), transformers_in_eights=lambda: theirs(8))
    compare("DINOv2, 16 images", "float32", lambda: ours.transform(images), peers, 1.3, check)


def _memory_row(count):
    rows = HogFeatures().fit_transform(np.resize(datasets.caltech()[0], count))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print_row(f"{count:,}", f"{(peak - rows.nbytes) / 1e6:.0f} MB")


def folder_memory():
    """Memory for a large folder

    HOG features of Caltech files, each count in a process of its own.
    """
    print_header("Images", "Peak memory beside the features")
    for count in (1000, 10_000):
        script = f"import {__name__} as s; s._memory_row({count})"
        subprocess.run([sys.executable, "-c", script], check=True)


def image_speed():
    """Images and video

    SIFT descriptors are checked for a median cosine above 0.97 with OpenCV's, which bins angles
    differently. DINOv2's image and patch features are checked to 1e-3; both sides are bound by
    float32 matrix products, so that ratio depends much on the processor.
    """
    print_header(*HEADER)
    dense_sift()
    frames_a_second()
    dino()
    video_speed()
