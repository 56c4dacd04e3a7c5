"""Bring the header of an older model file up to date, one format at a time."""

import json
from collections.abc import Callable
from typing import Any

Node = dict[str, Any]


def _window_shapes(node: Node) -> Node:
    """Format 1 cut every image of these proportions in two, and its patches are from there."""
    if node.get("type") == "DinoPatches":
        node["fields"]["longest_window"] = 2.1
    return node


def _unscreened_examples(node: Node) -> Node:
    """Format 2 learned every example as it was: none is suspect, confirmed or in time order."""
    nothing, empty = {"objects": [], "dtype": "<i8"}, float("nan")
    match node:
        case {"type": "Examples" | "LabelledExamples", "fields": fields}:
            fields["marks"] = {"type": "Marks", "fields": {}}
        case {"estimator": "OneClassGP", "fitted": {"detector_": detector} as fitted}:
            fields = dict.fromkeys(("originals", "learned", "timeline"))
            fields |= {"suspects": nothing, "guesses": empty}
            fields["group_centres"] = detector["fields"].pop("group_centres")
            fitted |= {"inputs_": {"type": "Inputs", "fields": fields}, "left_out_positions_": None}
        case {"estimator": "GPClassifier", "fitted": {"classifier_": _} as fitted}:
            fitted["margins_"] = None
        case {"estimator": "TransferGP", "fitted": {"borrower_": borrower} as fitted}:
            borrower["fields"] |= {"suspects": nothing, "unused": nothing, "guesses": empty}
            fitted["left_out_positions_"] = None
        case {"estimator": "DefectDetector", "fitted": {"memory_": _} as fitted}:
            fitted |= dict.fromkeys(("suspects_", "confirmed_", "flaw_signatures_"), nothing)
    return node


_STEPS: list[Callable[[Node], Node]] = [_window_shapes, _unscreened_examples]
"""From format 1 on. Each gets every JSON object in the header, innermost first."""

FORMAT_VERSION = len(_STEPS) + 1


def migrate(header: Node) -> Node:
    for step in _STEPS[header["format_version"] - 1 :]:
        header = json.loads(json.dumps(header), object_hook=step)
    return header
