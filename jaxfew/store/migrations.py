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


_STEPS: list[Callable[[Node], Node]] = [_window_shapes]
"""From format 1 on. Each gets every JSON object in the header, innermost first."""

FORMAT_VERSION = len(_STEPS) + 1


def migrate(header: Node) -> Node:
    for step in _STEPS[header["format_version"] - 1 :]:
        header = json.loads(json.dumps(header), object_hook=step)
    return header
