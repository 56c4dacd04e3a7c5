"""The public classification sets, as (rows, labels)."""

import numpy as np
import pandas as pd

from benchmarks.report import data_folder


def usps(name="usps_resampled_10class", part="train"):
    with np.load(data_folder("usps") / f"{name}.npz") as file:
        return file[f"x_{part}"].astype(float), file[f"y_{part}"].astype(int)


def letters():
    table = pd.read_csv(data_folder("uci_letter") / "letter_recognition.csv")
    labels = pd.factorize(table.pop("lettr"), sort=True)[0]
    return table.to_numpy(float), labels


def alphadigits():
    with np.load(data_folder("alphadigits") / "alphadigits.npz") as file:
        images = file["images"]
    return images.reshape(36 * 39, -1).astype(float), np.repeat(np.arange(36), 39)


def few_shot_split(labels, per_class, seed, queries=4000):
    rng = np.random.default_rng(seed)
    classes = (rng.permutation(np.flatnonzero(labels == each)) for each in np.unique(labels))
    train = np.concatenate([rows[:per_class] for rows in classes])
    return train, rng.permutation(np.setdiff1d(np.arange(len(labels)), train))[:queries]
