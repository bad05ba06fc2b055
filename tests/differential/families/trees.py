"""Tree ensembles. Samples often equal a threshold or are missing, and equal leaves are common."""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from tests.differential.builder import Builder, Tensor

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def forest(b: Builder, columns: int, scores: int, prefix: str) -> dict[str, list[Any]]:
    """The attributes of the nodes, and those of the leaves under `prefix`."""
    attributes: dict[str, list[Any]] = defaultdict(list)
    modes = b.draw.one_of(MODES, [b.draw.one_of(*MODES[:4])], ["BRANCH_LEQ", "BRANCH_EQ", "BRANCH_EQ"])
    weights = b.draw.generator.standard_normal(b.draw.one_of(3, 200)).tolist()
    deepest = b.draw.one_of(1, 3, 4, 7)
    trees = b.draw.one_of(1, 2, 5, 11, 23) if deepest < 7 else b.draw.between(1, 4)
    # ONNX Runtime drops the base value of a score that gets no vote, which the standard adds.
    is_dense = b.draw.flag() or trees < scores

    def record(group: str, **fields: Any) -> None:
        for name, value in fields.items():
            attributes[f"{group}_{name}"].append(value)

    for tree in range(trees):
        numbers = count(1)
        pending = [(0, 0)]
        while pending:
            node, depth = pending.pop(0)
            is_leaf = depth == deepest or b.draw.between(0, 4) == 0
            children = [0, 0] if is_leaf else [next(numbers), next(numbers)]
            record(
                "nodes",
                treeids=tree,
                nodeids=node,
                modes="LEAF" if is_leaf else b.draw.one_of(*modes),
                featureids=b.draw.between(0, columns - 1),
                values=b.draw.between(-4, 8) / b.draw.one_of(1, 1, 4),
                missing_value_tracks_true=b.draw.flag(),
                truenodeids=children[0],
                falsenodeids=children[1],
            )
            if not is_leaf:
                pending += [(child, depth + 1) for child in children]
                continue
            for score in range(scores) if is_dense else [tree % scores]:
                record(prefix, treeids=tree, nodeids=node, ids=score, weights=b.draw.one_of(*weights))
    return attributes


def samples(b: Builder, columns: int) -> Tensor:
    rows = b.draw.one_of([1] * b.sets, [b.draw.between(2, 25)] * b.sets, b.run_time_size(1, 25))
    choices = [*range(-4, 9), *np.arange(-1, 2, 0.25), -0.0, 0.1, 40, np.inf, -np.inf, np.nan, np.nan]
    return b.input_of([b.draw.generator.choice(choices, (n, columns)).astype(np.float32) for n in rows])


def tree_graph(b: Builder) -> list[Tensor]:
    columns, scores = b.draw.between(1, 9), b.draw.between(1, 4)
    x = samples(b, columns)
    # These differ from score to score, so that no two classes tie.
    common = {"domain": "ai.onnx.ml", "base_values": b.draw.generator.standard_normal(scores).tolist()}
    if scores > 2 and b.draw.flag():
        attributes = forest(b, columns, scores, "class")
        transform = b.draw.one_of("NONE", "SOFTMAX", "LOGISTIC")
        attributes |= {"classlabels_int64s": [3 * k + 1 for k in range(scores)]}
        return b.add_many("TreeEnsembleClassifier", [x], 2, post_transform=transform, **attributes, **common)
    aggregate = b.draw.one_of("SUM", "SUM", "AVERAGE", "MIN", "MAX")
    attributes = forest(b, columns, scores, "target")
    return [
        b.add(
            "TreeEnsembleRegressor", x, n_targets=scores, aggregate_function=aggregate, **attributes, **common
        )
    ]
