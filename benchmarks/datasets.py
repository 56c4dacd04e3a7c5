"""The public data sets, as (rows, labels)."""

import functools
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.image import imread
from scipy.ndimage import gaussian_filter

from benchmarks.report import data_folder
from jaxfew import estimators
from jaxfew.readers import find_images

BACKGROUND = "BACKGROUND_Google"


def usps(name="usps_resampled_10class", part="train"):
    with np.load(data_folder("usps") / f"{name}.npz") as file:
        return file[f"x_{part}"].astype(float), file[f"y_{part}"].astype(int)


def split_names(names):
    """Names for "training", for "validation" and, a seeded third, for "test"."""
    names = np.random.default_rng(0).permutation(sorted(names)).tolist()
    third, half = round(len(names) / 3), round(len(names) / 2)
    return {"test": names[:third], "validation": names[third:half], "training": names[half:]}


def anomaly_tables(collection, *parts):
    """The tables of "oddbench" or "adbench" in these parts of `split_names`, by name.

    No prior is trained or chosen on the part "test". A label is 1 for an anomaly.
    """
    folder, tables = data_folder(collection), {}
    split = split_names(path.stem for path in folder.glob("*.npz"))
    for name in sorted(name for part in parts for name in split[part]):
        with np.load(folder / f"{name}.npz") as file:
            tables[name] = file["X"].astype(float), file["y"].astype(int)
    return tables


def letters():
    table = pd.read_csv(data_folder("uci_letter") / "letter_recognition.csv")
    labels = pd.factorize(table.pop("lettr"), sort=True)[0]
    return table.to_numpy(float), labels


def alphadigits():
    with np.load(data_folder("alphadigits") / "alphadigits.npz") as file:
        images = file["images"]
    return images.reshape(36 * 39, -1).astype(float), np.repeat(np.arange(36), 39)


def omniglot():
    """Shrunk to 21 x 21 and blurred, so that nearby strokes overlap."""
    with zipfile.ZipFile(data_folder("omniglot") / "images_background_small1.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".png"))
        ink = 1 - np.array([imread(archive.open(name)) for name in names])
    small = gaussian_filter(ink.reshape(-1, 21, 5, 21, 5).mean(axis=(2, 4)), (0, 1, 1))
    return small.reshape(len(names), -1), np.arange(len(names)) // 20


def kept(name, compute):
    """Features take minutes, so they stay in the folder JAXFEW_KEEP if one is named."""
    if "JAXFEW_KEEP" not in os.environ:
        return compute()
    if not (path := Path(os.environ["JAXFEW_KEEP"], f"{name}.npy")).exists():
        np.save(path, compute())
    return np.load(path)


def caltech():
    paths = find_images(data_folder("caltech101"))
    return np.array(paths), np.array([path.parent.name for path in paths])


@functools.cache
def caltech_features(kind):
    """With default settings. The codebook sees five images a class, and no labels."""
    paths, labels = caltech()
    extractor = {
        "dino": estimators.DinoFeatures,
        "sift": estimators.SiftWords,
        "phog": estimators.PhogFeatures,
    }[kind]
    sample = paths[few_shot_split(labels, 5, 0)[0]]
    return kept(f"caltech-{kind}", lambda: extractor().fit(sample).transform(paths))


def few_shot_split(labels, per_class, seed, queries=4000):
    rng = np.random.default_rng(seed)
    classes = (rng.permutation(np.flatnonzero(labels == each)) for each in np.unique(labels))
    train = np.concatenate([rows[:per_class] for rows in classes])
    return train, rng.permutation(np.setdiff1d(np.arange(len(labels)), train))[:queries]
