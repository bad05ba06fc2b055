"""scikit-learn's models and pipelines, and the strings and lists in their signatures."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier, RandomForestRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import onnxcc
from tests.cli import commands
from tests.layers import noise
from tests.operators.oracle import runtime
from tests.product import SANITIZED, TABLE, build_program, run

AWKWARD = np.float32([0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, -1e-45, 0.5, 1, 2, 35, 69, 70])


@pytest.mark.parametrize(
    "estimator",
    [
        GradientBoostingClassifier(n_estimators=30, max_depth=5, random_state=0),
        ExtraTreesClassifier(25, random_state=0),
        RandomForestRegressor(3, random_state=0),
    ],
    ids=["small blocks", "shared leaves", "few trees"],
)
@pytest.mark.parametrize(("target", "rows"), [("host", 1), ("host", 37), ("cortex-m4", 1)])
def test_ensembles(estimator: Any, target: str, rows: int) -> None:
    x = noise(600, 6)
    y = (x[:, 0] > 0).astype(int) + (x[:, 1] * x[:, 2] > noise(600) / 4)
    model = to_onnx(
        estimator.fit(x, y), x[:1], options={"zipmap": False} if hasattr(estimator, "classes_") else None
    )
    compiled = onnxcc.compile(model, target=target, shapes={"X": [rows, 6]})
    (node,) = (node for node in model.graph.node if node.op_type.startswith("Tree"))
    nodes = len(onnx.helper.get_node_attr_value(node, "nodes_modes"))
    assert compiled.report["weight_bytes"] < 7 * nodes
    ours, theirs = compiled.load(), runtime(model)
    for batch in noise(8, rows, 6, seed=1):
        np.testing.assert_allclose(ours(batch)[-1], theirs.run(None, {"X": batch})[-1], atol=1e-5)


def chain(test: str, values: list[float], nan_is_true: int) -> onnx.ModelProto:
    """Gives 1 as soon as a test holds, as LightGBM spells a set."""
    count = len(values)
    node = onnx.helper.make_node(
        *("TreeEnsembleRegressor", ["x"], ["y"]),
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0] * (count + 2),
        nodes_nodeids=range(count + 2),
        nodes_featureids=[0] * (count + 2),
        nodes_modes=[test] * count + ["LEAF"] * 2,
        nodes_values=[*map(float, values), 0.0, 0.0],
        nodes_truenodeids=[count + 1] * count + [0, 0],
        nodes_falsenodeids=[*range(1, count + 1), 0, 0],
        nodes_missing_value_tracks_true=[nan_is_true] * count + [0, 0],
        target_treeids=[0, 0],
        target_nodeids=[count, count + 1],
        target_ids=[0, 0],
        target_weights=[0.0, 1.0],
    )
    x, y = (onnx.helper.make_tensor_value_info(name, 1, [len(AWKWARD), 1]) for name in "xy")
    opsets = [onnx.helper.make_opsetid("ai.onnx.ml", 3)]
    return onnx.helper.make_model(
        onnx.helper.make_graph([node], "g", [x], [y]), opset_imports=opsets, ir_version=10
    )


@pytest.mark.parametrize("nan_is_true", [0, 1])
@pytest.mark.parametrize(
    ("test", "values", "holds"),
    [
        ("BRANCH_LEQ", [-0.0], AWKWARD <= 0),
        ("BRANCH_LT", [0], AWKWARD < 0),
        ("BRANCH_GTE", [0], AWKWARD >= 0),
        ("BRANCH_GT", [-np.inf], -np.inf < AWKWARD),
        ("BRANCH_LEQ", [np.inf], np.inf >= AWKWARD),
        ("BRANCH_EQ", [-0.0, *range(69, 1, -1)], np.isin(AWKWARD, [0, 2, 35, 69])),
    ],
)
def test_nothing_is_rounded(test: str, values: list[float], holds: Any, nan_is_true: int) -> None:
    compiled = onnxcc.compile(chain(test, values, nan_is_true))
    expected = np.where(np.isnan(AWKWARD), nan_is_true, holds)
    assert compiled.load()(AWKWARD[:, None])[0].ravel().tolist() == expected.tolist()
    assert compiled.report["weight_bytes"] < 500  # The categories, and no node for each.


def test_dictionaries(tmp_path: Path) -> None:
    samples = [{"age": 30.0, "city": "Oslo"}, {"age": 50.0, "city": "Rome", "kids": 2.0}, {"age": 41.0}]
    pipeline = make_pipeline(DictVectorizer(sparse=False), LogisticRegression()).fit(samples, ["a", "b", "a"])
    model = convert_sklearn(
        pipeline, "m", [("x", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    )
    compiled = onnxcc.compile(model)
    assert "MODEL_INPUT0_KEYS_COUNT 4" in compiled.header and '"city=Oslo"' in compiled.header
    label, odds = compiled.load()({"kids": 2, "city=Rome": 1, "age": 50, "unknown": 9})
    assert label.tolist() == ["b"]
    np.testing.assert_allclose(odds, pipeline.predict_proba(samples[1:2]), atol=1e-5)
    (tmp_path / "rows.csv").write_text("city,age,kids,output_label\nRome,50,2,b\nOslo,30,0,a\n")
    commands.onnxcc("verify", commands.saved(model, tmp_path), "--data", tmp_path / "rows.csv")


@pytest.mark.parametrize(
    "settings", [{}, {"ngram_range": (1, 2), "sublinear_tf": False, "stop_words": ["the"]}]
)
@pytest.mark.parametrize("shape", [[None], [None, 1]])
def test_texts(settings: dict[str, Any], shape: list[int | None]) -> None:
    texts = ["The pump is loud", "pump runs fine", "Loud knocking in the valve", "valve and pump fine"]
    pipeline = make_pipeline(TfidfVectorizer(**settings), LogisticRegression()).fit(
        texts, ["bad", "good"] * 2
    )
    ours = onnxcc.compile(convert_sklearn(pipeline, "m", [("text", StringTensorType(shape))])).load()
    for text in ("LOUD valve knocking", "fine pump, really"):
        label, odds = ours(np.full([1] * len(shape), text, object))
        assert label.tolist() == pipeline.predict([text]).tolist()
        np.testing.assert_allclose(odds, pipeline.predict_proba([text]), atol=1e-5)


@pytest.mark.parametrize("option", ["--dim=batch<=4", "--dim=debt:0<=4"])
def test_columns_share_their_batch(option: str) -> None:
    compiled = onnxcc.compile(TABLE, options=[option])
    assert len(compiled.report["sizes"]) == 1
    labels, _ = compiled.load()([[80], [15]], [[5], [55]], [["Oslo"], ["Oslo"]])
    assert labels.tolist() == ["grant", "decline"]


@pytest.mark.parametrize("optimization", ["-O0", "-O3"])
def test_strings_are_c_strings(optimization: str, tmp_path: Path) -> None:
    onnxcc.compile(TABLE, name="net").save(tmp_path, library=False)
    main = """
        int main(void) {
          static net_arena_t arena;
          const float income = 15, debt = 55;
          float odds[2];
          char label[NET_OUTPUT0_BYTES];
          memset(label, 'x', sizeof label);
          return net_run(&arena, &income, &debt, "Oslo", label, odds) ||
                 net_run(&arena, &income, &debt, "São Paulo", label, odds) || puts(label) < 0;
        }"""
    assert run(build_program(tmp_path, main, optimization, cc=SANITIZED)) == "decline\n"


def test_labels_stay_text(tmp_path: Path) -> None:
    labels = ['*/ "quoted" \\', "??/\n%s é"]
    model = to_onnx(LogisticRegression().fit([[0], [1]], labels), np.zeros((1, 1), np.float32))
    onnxcc.compile(model, name="net").save(tmp_path, library=False)
    main = """const char *all[] = NET_OUTPUT0_LABELS;
        int main(void) { return printf("%s|%s", all[0], all[1]) < 0; }"""
    assert run(build_program(tmp_path, main)) == "|".join(labels)


def test_the_self_test_compares_labels(tmp_path: Path) -> None:
    (tmp_path / "wrong.csv").write_text("income,debt,city,output_label\n80,5,Oslo,decline\n")
    found = commands.report(
        "verify", TABLE, "--selftest", tmp_path / "wrong.csv", "--data", TABLE.with_name("rows.csv"), status=1
    )
    assert commands.error_codes(found) == {"MODEL_ERR_SELFTEST"}
