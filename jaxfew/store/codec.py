"""Fitted state as JSON, with its arrays set aside. Only known types are rebuilt."""

import dataclasses
import json
import os
from typing import Any

import jax
import numpy as np

from jaxfew import estimators, forest, gp, kernels, oneclass, scaling, vision
from jaxfew.estimators import (
    backbone,
    classifier,
    columns,
    defects,
    detector,
    examples,
    images,
    inputs,
    memory_bank,
    one_class,
    patches,
    thumbnails,
    timeline,
    transfer,
)
from jaxfew.estimators.forest import ForestModel
from jaxfew.estimators.model import Model
from jaxfew.oneclass.series import Window
from jaxfew.readers.table import TEXT
from jaxfew.readers.weights import Weights

_KINDS: list[Any] = [
    one_class.OneClassModel,
    classifier.ClassifierModel,
    transfer.TransferModel,
    ForestModel,
    images.ImageModel,
    defects.DefectModel,
    *images.EXTRACTORS.values(),
]
MODELS = {kind.estimator_name: kind for kind in _KINDS}

# The names of these types and of their fields are part of the file format.
_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(getattr(kernels, name) for name in kernels.__all__ if name not in ("Kernel", "Mapped")),
        oneclass.TableKernel,
        scaling.Scaling,
        columns.Columns,
        examples.Examples,
        examples.LabelledExamples,
        examples.Marks,
        detector.Detector,
        inputs.Inputs,
        timeline.Timeline,
        Window,
        classifier.Classifier,
        transfer.Borrower,
        forest.Forest,
        forest.Trees,
        vision.Centres,
        vision.ForestCodebook,
        backbone.Backbone,
        Weights,
        memory_bank.Memory,
        memory_bank.Witnesses,
        patches.DinoPatches,
        patches.HogPatches,
        patches.RopeBlocks,
        thumbnails.Thumbnails,
        gp.Condensed,
        gp.Link,
        gp.Logistic,
        gp.Probit,
    )
}


def encode(value: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    """A JSON value. Arrays go into `arrays` under their path."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, f"{path}.{index}") for index, item in enumerate(items)]

    def named(items: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(item, arrays, f"{path}.{name}") for name, item in items.items()}

    if isinstance(value, np.ndarray | jax.Array):
        array = np.array(value, order="C")
        if array.dtype.kind == "T":  # Millions of identifiers would overflow the header.
            arrays[path] = np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
            return {"text": path}
        if array.dtype.kind not in "fiub":
            return {"objects": each(array.tolist()), "dtype": array.dtype.str}
        arrays[path] = array
        return {"array": path}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.random.RandomState):
        return None  # Its state has moved on, so it would not give the same model again anyway.
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"keys": each(value), "values": each(value.values())}
    # A subclass from elsewhere would load without its code.
    if isinstance(value, Model) and type(value).__module__.startswith("jaxfew."):
        fitted = {name: field for name, field in vars(value).items() if name.endswith("_")}
        return {
            "estimator": value.estimator_name,
            "parameters": named(value._parameters()),
            "fitted": named(fitted),
        }
    if _TYPES.get(type(value).__name__) is type(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {
            "type": type(value).__name__,
            "fields": named({n: getattr(value, n) for n in names}),
        }
    raise ValueError(
        f"cannot save the {type(value).__name__} at {path}: a model file holds no code, so it "
        "takes only jaxfew's own kernels, no network, and labels that are numbers or text"
    )


def decode(value: Any, arrays: dict[str, np.ndarray], scikit_learn: bool) -> Any:
    """The inverse of `encode`. Models get scikit-learn's base classes if that is asked for."""

    def each(items: list[Any]) -> list[Any]:
        return [decode(item, arrays, scikit_learn) for item in items]

    def named(items: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(items, each([*items.values()]), strict=True))

    match value:
        case {"estimator": name, "parameters": parameters, "fitted": fitted}:
            kind = (
                getattr(estimators, MODELS[name].estimator_name) if scikit_learn else MODELS[name]
            )
            model = kind(**named(parameters))
            vars(model).update((k, v) for k, v in named(fitted).items() if k.endswith("_"))
            if fitted:
                model._restore()
            return model
        case list():
            return each(value)
        case {"array": path}:
            return arrays[path]
        case {"text": path}:
            return np.array(json.loads(arrays[path].tobytes()), TEXT)
        case {"objects": items, "dtype": dtype}:
            return np.array(each(items), dtype)
        case {"tuple": items}:
            return tuple(each(items))
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"type": name, "fields": fields}:
            return _TYPES[name](**named(fields))
    return value
