"""Fitted state as JSON, with its arrays set aside. Only known types are rebuilt."""

import dataclasses
import json
import os
from typing import Any, TypeGuard

import jax
import numpy as np
from PIL import Image

from jaxfew import estimators
from jaxfew.common.model import Model
from jaxfew.errors import InputError
from jaxfew.readers.table import TEXT
from jaxfew.store.schema import RECORDS, models

_TAGS = {kind: tag for tag, (kind, _) in RECORDS.items()}


class UnknownModelError(Exception):
    """The file names an estimator, an encoder or a part of one that this program does not have."""


def _field_names(tag: str) -> dict[str, str]:
    """For each key in the file, the field that it holds."""
    kind, keys = RECORDS[tag]
    return dict(zip(keys.split(), (each.name for each in dataclasses.fields(kind)), strict=True))


def is_known(model: object) -> TypeGuard[Model]:
    """A subclass from elsewhere would load without its code, unless it is registered."""
    own = type(model).__module__.startswith("jaxfew.")
    return isinstance(model, Model) and (own or type(model) in models().values())


def encode(value: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    """A JSON value. Arrays go into `arrays` under their path."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, f"{path}.{index}") for index, item in enumerate(items)]

    def named(items: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(item, arrays, f"{path}.{name}") for name, item in items.items()}

    if isinstance(value, Image.Image):  # A mask of ignored pixels.
        value = np.asarray(value)
    if isinstance(value, np.ndarray | jax.Array):
        array = np.array(value, "f4" if value.dtype.name == "bfloat16" else None, order="C")
        if array.dtype.kind == "T":  # Millions of identifiers would overflow the header.
            arrays[path] = np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
            return {"text": path}
        if array.dtype.kind not in "fiub":
            return {"objects": each(array.tolist()), "dtype": array.dtype.str}
        # safetensors has neither big-endian nor extended numbers.
        arrays[path] = array.astype(f"{array.dtype.kind}{min(array.itemsize, 8)}", copy=False)
        return {"array": path}
    if isinstance(value, np.generic):
        value = float(value) if isinstance(value, np.floating) else value.item()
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
    if is_known(value):
        stored = value.stored.items() if value.is_fitted else ()
        fitted = named({key: getattr(value, name) for key, name in stored})
        return {
            "estimator": value.estimator_name,
            "parameters": named(value.parameters),
            "fitted": fitted,
        }
    if tag := _TAGS.get(type(value)):
        fields = {key: getattr(value, name) for key, name in _field_names(tag).items()}
        return {"type": tag, "fields": named(fields)}
    raise InputError(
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
            if (kind := models().get(name)) is None:
                raise UnknownModelError(name)
            if scikit_learn and name in estimators.__all__:
                kind = getattr(estimators, name)
            model = kind(**named(parameters))
            vars(model).update((kind.stored[key], v) for key, v in named(fitted).items())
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
        case {"type": tag, "fields": fields}:
            if tag not in RECORDS:
                raise UnknownModelError(tag)
            names = _field_names(tag)
            return RECORDS[tag][0](**{names[key]: v for key, v in named(fields).items()})
    return value
