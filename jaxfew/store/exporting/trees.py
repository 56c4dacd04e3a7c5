"""A forest's descent as ONNX's operator for trees, which is ten times as fast as a loop."""

from typing import Any

import numpy as np

from jaxfew.forest import Trees
from jaxfew.store.exporting.graph import Graph, Value, tensor_type


def descend(graph: Graph, result: Any, *values: Value) -> Value:
    """`forest.trees.descend` for each single row. Every tree is a target, with a value per leaf."""
    trees, x = Trees(*(each.data for each in values[:-1])), values[-1]  # type: ignore[arg-type]
    tree, node = np.nonzero(trees.share > 0)
    split, child = np.asarray(trees.is_split[tree, node]), trees.child[tree, node]
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": trees.feature[tree, node],
        "nodes_values": np.where(split, trees.threshold[tree, node], 0),
        "nodes_modes": np.where(split, "BRANCH_LEQ", "LEAF"),
        "nodes_truenodeids": child * split,
        "nodes_falsenodeids": (child + 1) * split,
        "target_treeids": tree[~split],
        "target_nodeids": node[~split],
        "target_ids": tree[~split],
        "target_weights": node[~split].astype(float),
    }
    rows, count = graph.tensor(x, (np.prod(x.shape[:-1]), x.shape[-1])), len(trees.child)
    options = {name: each.tolist() for name, each in lists.items()}
    ends = graph.node(
        "TreeEnsembleRegressor", rows, domain="ai.onnx.ml", n_targets=count, **options
    )
    name = graph.node("Cast", ends, to=tensor_type(result.dtype))
    return Value.named(name, result.dtype, result.shape, (np.prod(x.shape[:-1]), count))
