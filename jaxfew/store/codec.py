"""Fitted state as JSON, with its arrays set aside. Only known types are rebuilt."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxfew import kernels, oneclass, scaling
from jaxfew.estimators import columns, one_class

# The names of these types and of their fields are part of the file format.
_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(getattr(kernels, name) for name in kernels.__all__ if name not in ("Kernel", "Mapped")),
        oneclass.TableKernel,
        scaling.Scaling,
        columns.Columns,
        one_class.Examples,
        one_class.Detector,
    )
}


def encode(value: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    """A JSON value. Arrays go into `arrays` under their path."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, f"{path}.{index}") for index, item in enumerate(items)]

    if isinstance(value, np.ndarray | jax.Array):
        array = np.array(value, order="C")
        if array.dtype.kind not in "fiub":
            return {"objects": each(array.tolist()), "dtype": array.dtype.str}
        arrays[path] = array
        return {"array": path}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"keys": each(value), "values": each(value.values())}
    if _TYPES.get(type(value).__name__) is type(value):
        names = [field.name for field in dataclasses.fields(value)]
        fields = {name: encode(getattr(value, name), arrays, f"{path}.{name}") for name in names}
        return {"type": type(value).__name__, "fields": fields}
    raise ValueError(
        f"cannot save the {type(value).__name__} at {path}: a model file holds no code, "
        "so it can hold only jaxfew's own kernels, and no network"
    )


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case list():
            return [decode(item, arrays) for item in value]
        case {"array": path}:
            return arrays[path]
        case {"objects": items, "dtype": dtype}:
            return np.array(decode(items, arrays), dtype)
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"keys": keys, "values": values}:
            return dict(zip(decode(keys, arrays), decode(values, arrays), strict=True))
        case {"type": name, "fields": fields}:
            return _TYPES[name](**{key: decode(field, arrays) for key, field in fields.items()})
    return value
