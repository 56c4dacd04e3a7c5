"""Write the ONNX file, once ONNX Runtime has given the model's own answers with it."""

import functools
import json
from collections.abc import Callable
from typing import Any

import onnx

import jaxfew
from jaxfew.common.padding import tracing_the_host
from jaxfew.errors import InputError
from jaxfew.estimators.base import Estimator
from jaxfew.estimators.defects.estimator import DefectModel
from jaxfew.estimators.images import ImageModel
from jaxfew.estimators.tables.estimator import TableEstimator
from jaxfew.store.exporting import answers, checking, images, tables
from jaxfew.store.exporting.graph import Graph

_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 3}, 9
_MOST_BYTES = 2_000_000_000


def checked_file(model: Estimator[Any], image_size: Any) -> tuple[bytes, dict[str, Any]]:
    """The file's content, and its metadata."""
    build: Callable[[], tuple[Graph, onnx.GraphProto]]
    # The model answers first, and so computes whatever it caches outside of any trace.
    if isinstance(model, DefectModel | ImageModel):
        shape = images.shape_for(model, image_size)
        cases, facts = images.cases(model, shape), {"image_size": [shape[1], shape[0]]}
        build = functools.partial(images.build, model, shape)
    elif isinstance(model, TableEstimator):
        if image_size is not None:
            raise InputError("an image size is for models of images, and this one takes tables")
        cases, facts = [tables.case(model)], tables.facts(model.examples_.columns)
        build = functools.partial(tables.build, model)
    else:
        raise answers.refusal(f"a {type(model).__name__}", "it is none of jaxfew's estimators")
    outputs = answers.in_order(cases[0].expected)
    about = {"estimator": model.estimator_name, "outputs": outputs, **facts}
    about |= answers.facts(model.learner, outputs)
    try:
        with tracing_the_host():
            content = _file(*build(), about)
    except NotImplementedError as error:
        reason = f"there is no translation of {error}"
        raise answers.refusal("this model's kernel", reason) from error
    return content, about | {"deviation": checking.deviation(content, model.learner, cases)}


def _file(graph: Graph, body: onnx.GraphProto, facts: dict[str, Any]) -> bytes:
    constants = graph.used_constants(body)
    if sum(each.nbytes for each in constants.values()) > _MOST_BYTES:
        raise answers.refusal("so large a model", "one ONNX file holds at most 2 GB")
    opsets = [onnx.helper.make_opsetid(*each) for each in _OPSETS.items()]
    producer = {"producer_name": "jaxfew", "producer_version": jaxfew.__version__}
    file = onnx.helper.make_model(body, opset_imports=opsets, ir_version=_IR_VERSION, **producer)
    file.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in constants.items())
    onnx.helper.set_model_props(file, {key: json.dumps(each) for key, each in facts.items()})
    return file.SerializeToString()
