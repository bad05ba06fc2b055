"""The operators of ai.onnx.ml."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from onnx import AttributeProto

from tests.importer.graphs import agree
from tests.operators.oracle import Array, Case, Draw, check, check_models, giving

FEATURES = 4
TESTS = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")


def ml(op: str, x: Array, outputs: int = 1, opset: int = 1, **attributes: Any) -> Case:
    return Case(op, opset, [x], attributes, outputs, varying=[(0, 0)], domain="ai.onnx.ml")


def floats(draw: Draw, count: int) -> list[float]:
    return [float(x) for x in draw.tensor([count])]


def landmarks(draw: Draw, count: int, *more: float) -> list[float]:
    """Few values, so that features often equal thresholds."""
    return [draw.one_of(-1.5, 0.0, 0.25, 2.0, np.inf, -np.inf, *more) for _ in range(count)]


def tree_rows(draw: Draw) -> Array:
    return np.array(landmarks(draw, 20 * FEATURES, np.nan, 1.0), np.float32).reshape(-1, FEATURES)


def forest(
    draw: Draw, prefix: str, targets: Callable[[int], list[int]], signed: bool = True
) -> dict[str, Any]:
    """`targets` gives those that the leaves of a tree vote for."""
    nodes: list[tuple[Any, ...]] = []
    votes: list[tuple[Any, ...]] = []
    for tree in range(draw.between(3, 6)):
        size = 1
        for number in range(41):
            if number == size:
                break
            if size < 41 and draw.between(0, 3):
                test = (draw.one_of(*TESTS), draw.between(0, FEATURES - 1), *landmarks(draw, 1), draw.flag())
                nodes.append((tree, number, *test, size, size + 1))
                size += 2
                continue
            nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
            votes += [(tree, number, k, draw.generator.random() / 4 - signed / 8) for k in targets(tree)]
    node_names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in node_names.split()]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True))


def targets_of(draw: Draw, count: int) -> Callable[[int], list[int]]:
    """As in boosting, or as in a random forest."""
    return draw.one_of(lambda tree: [tree % count], lambda _: list(range(count)))


def tree_regressor(draw: Draw) -> Case:
    count = draw.between(1, 3)
    return ml(
        "TreeEnsembleRegressor",
        tree_rows(draw),
        n_targets=count,
        aggregate_function=draw.one_of("SUM", "AVERAGE", "MIN", "MAX"),
        base_values=floats(draw, count),
        **forest(draw, "target", targets_of(draw, count)),
    )


def tree_classifier(draw: Draw) -> Case:
    several = forest(draw, "class", targets_of(draw, 3)) | {"base_values": floats(draw, 3)}
    labels, transform, trees = draw.one_of(
        ([3, 5, 9], draw.one_of("NONE", "SOFTMAX", "LOGISTIC"), several),
        ([0, 1], "LOGISTIC", forest(draw, "class", lambda _: [0]) | {"base_values": [0.01]}),
        ([4, 2], "NONE", forest(draw, "class", lambda _: [0], signed=False)),
    )
    x = tree_rows(draw)
    return ml("TreeEnsembleClassifier", x, 2, classlabels_int64s=labels, post_transform=transform, **trees)


def linear(draw: Draw) -> Case:
    x, count = draw.tensor([5, FEATURES]), draw.between(2, 4)
    model: dict[str, Any] = {
        "coefficients": floats(draw, count * FEATURES),
        "intercepts": floats(draw, count),
        "post_transform": draw.one_of("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"),
    }
    return draw.one_of(
        ml("LinearRegressor", x, targets=count, **model),
        ml("LinearClassifier", x, 2, classlabels_ints=draw.several(count, 0, 99), **model),
    )


def svm(draw: Draw) -> Case:
    x, per_class = draw.tensor([6, FEATURES]), draw.several(draw.between(2, 4), 1, 3)
    classes, count = len(per_class), sum(per_class)
    pairs = classes * (classes - 1) // 2
    model: dict[str, Any] = {
        "kernel_type": draw.one_of("LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [0.2, 0.5, 3.0],
        "support_vectors": floats(draw, count * FEATURES),
    }
    if draw.between(0, 2) == 0:
        model |= {"coefficients": floats(draw, count), "rho": [0.3], "one_class": draw.flag()}
        return ml("SVMRegressor", x, n_supports=count, **model)
    model |= {"coefficients": floats(draw, count * (classes - 1)), "rho": floats(draw, pairs)}
    model |= draw.one_of({}, {"prob_a": floats(draw, pairs), "prob_b": floats(draw, pairs)})
    return ml("SVMClassifier", x, 2, classlabels_ints=range(classes), vectors_per_class=per_class, **model)


def preprocessing(draw: Draw) -> Case:
    x, codes = draw.tensor([3, FEATURES]), draw.tensor([3, FEATURES], np.int64)
    gaps = np.where(x > 0, np.float32(np.nan), x)
    return draw.one_of(
        ml("Scaler", codes, offset=floats(draw, FEATURES), scale=floats(draw, FEATURES)),
        ml("Binarizer", x, threshold=0.3),
        ml("Normalizer", x, norm=draw.one_of("MAX", "L1", "L2")),
        ml("Imputer", gaps, imputed_value_floats=floats(draw, FEATURES), replaced_value_float=np.nan),
        ml("Imputer", codes, imputed_value_int64s=[77], replaced_value_int64=2),
        ml("FeatureVectorizer", x, inputdimensions=[draw.between(2, 6)]),
        ml("OneHotEncoder", codes, cats_int64s=[3, -2, 0, 7]),
        ml("LabelEncoder", codes, opset=2, keys_int64s=[3, -2, 0], values_floats=floats(draw, 3)),
        ml("LabelEncoder", gaps, opset=4, keys_floats=[np.nan, 1.0], values_int64s=[5, 6], default_int64=9),
    )


def repeated_votes(draw: Draw) -> Case:
    count = draw.between(1, 2)
    trees = forest(draw, "target", lambda _: [0, count - 1, 0])
    aggregate = draw.one_of("SUM", "MAX")
    return ml(
        "TreeEnsembleRegressor", tree_rows(draw), n_targets=count, aggregate_function=aggregate, **trees
    )


def votes_for_the_second_class(draw: Draw) -> Case:
    transform, signed = draw.one_of(("NONE", True), ("NONE", False), ("LOGISTIC", True))
    trees = forest(draw, "class", lambda _: [1], signed)
    trees["post_transform"] = transform
    return ml("TreeEnsembleClassifier", tree_rows(draw), 2, classlabels_int64s=[4, 2], **trees)


def integer_features(draw: Draw) -> Case:
    """Neighbours of the threshold that f32 does not tell from it."""
    trees = forest(draw, "class", lambda _: [0, 1, 2])
    trees["nodes_values"] = [2.0**25] * len(trees["nodes_values"])
    x = draw.tensor([20, FEATURES], draw.one_of(np.int32, np.int64)) + 2**25
    return ml("TreeEnsembleClassifier", x, 2, classlabels_int64s=[3, 5, 9], **trees)


def one_margin(draw: Draw) -> Case:
    model: dict[str, Any] = {
        "coefficients": floats(draw, FEATURES),
        "intercepts": [0.1],
        "classlabels_ints": [4, 2],
    }
    x = draw.tensor([5, FEATURES], draw.one_of(np.float32, np.float64, np.int64))
    return ml("LinearClassifier", x, 2, post_transform=draw.one_of("NONE", "LOGISTIC"), **model)


def svm_without_support_vectors(draw: Draw) -> Case:
    x, classes = draw.tensor([6, FEATURES]), draw.between(1, 3)
    weights = draw.tensor([classes * FEATURES])
    model: dict[str, Any] = {
        "kernel_type": draw.one_of("LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [0.2, 0.5, 3.0],
        "coefficients": draw.one_of(weights, np.abs(weights)).tolist(),
        "rho": floats(draw, draw.between(1, 2)),
    }
    if classes == 1:
        return ml("SVMRegressor", x, n_supports=0, **model)
    model |= draw.one_of({}, {"vectors_per_class": [0] * classes})
    return ml("SVMClassifier", x, 2, classlabels_ints=range(classes), **model)


def awkward_values(draw: Draw) -> Case:
    x = np.array(landmarks(draw, 12, np.nan, np.nan, -0.5, 1.0), draw.one_of(np.float32, np.float64))
    times = 1.7e9 + 100 * draw.tensor([3, 2], np.float64)
    return draw.one_of(
        ml("OneHotEncoder", x, cats_int64s=[2, 0, -1]),
        ml("Normalizer", x.reshape(4, 3), norm="MAX"),
        ml("Scaler", times, offset=[1.7e9, 1.6e9], scale=[0.01, 1e-8]),
    )


@pytest.mark.parametrize(
    "make",
    [
        *[tree_regressor, tree_classifier, repeated_votes, votes_for_the_second_class, integer_features],
        *[linear, one_margin, svm, svm_without_support_vectors, preprocessing, awkward_values],
    ],
)
def test_ml(make: Callable[[Draw], Case]) -> None:
    check(make, 40)


def test_a_linear_machine_may_write_its_unused_lists_empty() -> None:
    draw = Draw(0)
    case = ml("SVMRegressor", draw.tensor([2, FEATURES]), coefficients=floats(draw, FEATURES), rho=[0.5])
    model = case.model()
    for name in ("kernel_params", "support_vectors"):
        model.graph.node[0].attribute.add(name=name, type=AttributeProto.FLOATS)
    check_models([(model, case.feeds())])


def stump(prefix: str, votes: list[tuple[int, int, float]]) -> dict[str, Any]:
    """One tree, which reaches leaf 1 up to zero and leaf 2 above. A vote is leaf, target and weight."""
    nodes: dict[str, Any] = {
        "treeids": [0] * 3,
        "nodeids": [0, 1, 2],
        "featureids": [0] * 3,
        "values": [0.0] * 3,
    }
    nodes |= {"modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    columns = dict(zip(("nodeids", "ids", "weights"), zip(*votes, strict=True), strict=True))
    columns["treeids"] = (0,) * len(votes)
    return {f"nodes_{k}": v for k, v in nodes.items()} | {f"{prefix}_{k}": v for k, v in columns.items()}


def test_where_the_runtime_departs_from_the_standard() -> None:
    x = np.array([[-1], [2]], np.float32)
    sigmoid = 1 / (1 + np.exp(-x))
    logistic: dict[str, Any] = {"post_transform": "LOGISTIC"}
    one_target = stump("target", [(1, 0, -1.0), (2, 0, 2.0)])
    two_classes = stump("class", [(1, 0, 0.75), (1, 1, 0.25), (2, 0, 0.25), (2, 1, 0.75)])
    scores = np.array([[0.75, 0.25], [0.25, 0.75]], np.float32)
    for case, outputs in [
        (ml("LinearRegressor", x, coefficients=[1.0], **logistic), [sigmoid]),
        (ml("SVMRegressor", x, coefficients=[1.0], rho=[0.0], **logistic), [sigmoid]),
        (ml("TreeEnsembleRegressor", x, n_targets=1, **one_target, **logistic), [sigmoid]),
        (
            ml("TreeEnsembleClassifier", x, 2, classlabels_int64s=[5, 7], **two_classes),
            [np.array([5, 7]), scores],
        ),
    ]:
        agree(case.model(), {"x0": x}, options="--dim N=2", oracle=giving(outputs))
