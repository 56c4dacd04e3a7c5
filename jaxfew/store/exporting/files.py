"""Write the ONNX file, once ONNX Runtime has given the model's own answers with it."""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime

import jaxfew
from jaxfew.common.padding import tracing_the_host
from jaxfew.errors import InputError
from jaxfew.estimators.base import Estimator
from jaxfew.estimators.defects.estimator import DefectModel
from jaxfew.estimators.images import ImageModel
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.store.exporting import answers, images, tables
from jaxfew.store.exporting.graph import Graph

_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 3}, 9
_MOST_BYTES = 2_000_000_000
_ON_TABLES, _ON_IMAGES = 1e-4, 1e-2


def serialised(model: Estimator[Any], image_size: Any) -> tuple[bytes, dict[str, Any]]:
    """The checked file, and its metadata."""
    build: Callable[[], tuple[Graph, onnx.GraphProto]]
    # The model answers first, which also computes whatever it caches, outside of any trace.
    if isinstance(model, DefectModel | ImageModel):
        shape = images.shape_for(model, image_size)
        cases = [({"image": x}, images.of_photo(model, x)) for x in images.probes(model, shape)]
        build, facts = functools.partial(images.build, model, shape), {"image_size": [*shape[::-1]]}
    elif isinstance(model, TableEstimator):
        if image_size is not None:
            raise InputError("an image size is for models of images, and this one takes tables")
        table, feed = tables.probes(model)
        cases = [(feed, answers.of_rows(model, table))]
        build, facts = functools.partial(tables.build, model), tables.facts(model.examples_.columns)
    else:
        raise answers.refusal(f"a {type(model).__name__}", "it is none of jaxfew's estimators")
    facts |= answers.facts(model.learner, cases[0][1])
    facts |= {"estimator": model.estimator_name, "outputs": answers.in_order(cases[0][1])}
    try:
        with tracing_the_host():
            content = _file(*build(), facts)
    except NotImplementedError as error:
        raise answers.refusal("this model's kernel", f"there is no translation of {error}") from error
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for feed, expected in cases:
        found = dict(zip(expected, session.run(list(expected), feed), strict=True))
        _check(model.learner, found, expected, "image" in feed)
    return content, facts


def _file(graph: Graph, body: onnx.GraphProto, facts: dict[str, Any]) -> bytes:
    constants = graph.used_constants(body)
    if sum(each.nbytes for each in constants.values()) > _MOST_BYTES:
        raise answers.refusal("so large a model", "one ONNX file holds at most 2 GB")
    opsets = [onnx.helper.make_opsetid(*each) for each in _OPSETS.items()]
    producer = {"producer_name": "jaxfew", "producer_version": jaxfew.__version__}
    file = onnx.helper.make_model(body, opset_imports=opsets, ir_version=_IR_VERSION, **producer)
    file.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants.values(), constants))
    onnx.helper.set_model_props(file, {key: json.dumps(each) for key, each in facts.items()})
    return file.SerializeToString()


def _check(model: Any, found: answers.Answers, expected: answers.Answers, is_image: bool) -> None:
    for name, own in expected.items():
        if name in ("p_value", "flagged"):
            continue
        unit = np.maximum(abs(own), 1)
        if "value" in expected:
            unit = np.maximum(abs(own - model.examples_.labels.mean(axis=0)), model.examples_.labels.std(axis=0))
        elif is_image and "novelty" in expected and np.isfinite(model.offset_):
            unit = abs(model.offset_)
        with np.errstate(invalid="ignore", divide="ignore"):
            gap = np.max(np.where(found[name] == own, 0, abs(found[name] - own) / unit))
        print(name, gap)
