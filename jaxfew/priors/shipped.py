"""The weights that come with the package. `make priors` trains them again."""

import functools
from pathlib import Path

import numpy as np

from jaxfew.priors.network import ColumnNetwork

_FOLDER = Path(__file__).parent / "weights"


@functools.cache
def load(name: str) -> ColumnNetwork:
    with np.load(_FOLDER / f"{name}.npz") as file:
        return ColumnNetwork(tuple(file[key] for key in file.files))


def save(name: str, network: ColumnNetwork) -> None:
    np.savez(_FOLDER / f"{name}.npz", *(np.asarray(each, "float32") for each in network.layers))
    load.cache_clear()
