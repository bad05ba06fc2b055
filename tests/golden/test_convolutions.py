"""Convolutions that are large or odd enough for the special schedules agree with ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.golden.vector_targets import VECTOR_BUILDS
from tests.layers import noise, with_weights
from tests.operators.oracle import write_case
from tests.product import SANITIZED, Need, compile_model, verify

# Operator, input, weights, attributes.
LAYERS = [
    ("Conv", [1, 20, 45, 51], [27, 20, 3, 3], {"pads": [1, 0, 0, 2]}),  # Winograd's large tile, partial
    ("Conv", [2, 34, 11, 9], [70, 17, 3, 3], {"pads": [1] * 4, "group": 2}),  # and its small one
    ("Conv", [1, 3, 161, 167], [8, 3, 3, 3], {"pads": [1] * 4, "strides": [2, 2]}),  # Prefetched planes
    ("ConvTranspose", [1, 6, 21], [6, 5, 8], {"strides": [4], "pads": [2, 1]}),  # Phases in one vector
]


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    random = np.random.default_rng(0)
    graph, feed = helper.make_graph([], "convolutions", [], []), {}
    for k, (op, shape, kernel, attributes) in enumerate(LAYERS):
        feed[f"x{k}"] = random.standard_normal(shape, np.float32)
        weights = random.standard_normal(kernel, np.float32) / np.float32(np.prod(kernel[1:]) ** 0.5)
        graph.input.append(helper.make_tensor_value_info(f"x{k}", onnx.TensorProto.FLOAT, shape))
        graph.initializer.append(numpy_helper.from_array(weights, f"w{k}"))
        graph.node.append(helper.make_node(op, [f"x{k}", f"w{k}"], [f"c{k}"], **attributes))
        graph.node.append(helper.make_node("Relu", [f"c{k}"], [f"y{k}"]))
        graph.output.append(onnx.ValueInfoProto(name=f"y{k}"))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    write_case(tmp_path / "layers", model, [feed])
    return tmp_path / "layers"


def test_the_layers_get_those_schedules(folder: Path, tmp_path: Path) -> None:
    source = compile_model(folder, tmp_path / "m", "--target", "x86-avx2").read_text()
    for sign in ("6, 6, 13, 27]", "[4, 4, 2, 2, 6, 5, 35]", "prefetch(x0", "20];"):
        assert sign in source


def test_on_this_machine(folder: Path) -> None:
    verify(folder, "--atol", "2e-5", "--rtol", "0", "--cc", f"{SANITIZED} -march=native")


def test_with_neon(folder: Path, need: Need) -> None:
    verify(folder, "--atol", "2e-5", "--rtol", "0", *VECTOR_BUILDS["neon"].options(need))


@pytest.mark.parametrize("cc", ["cc -O1", "cc -O1 -ffast-math"])
def test_an_exceptional_input_spoils_only_its_own_windows(cc: str, tmp_path: Path) -> None:
    """Winograd's tiles are larger than a window. Clip would hide an infinity that had spread."""
    graph = """(float[1,32,30,33] x) => (float[1,32,30,33] y) <float low = {-9}, float high = {9}> {
        c = Conv<pads=[1,1,1,1]>(x, w)  y = Clip(c, low, high) }"""
    weights = np.abs(noise(32, 32, 3, 3)) / 100 + np.float32(0.01)
    feeds = []
    for value in (3e38, -1e20, 1e9, *([] if "fast" in cc else [np.nan, np.inf])):
        feeds.append({"x": noise(1, 32, 30, 33)})
        feeds[-1]["x"][0, 5, [0, 14, 29], [0, 17, 32]] = value
    write_case(tmp_path / "case", with_weights(graph, w=weights), feeds)
    assert (
        "exceptional tiles"
        in compile_model(tmp_path / "case", tmp_path / "m", "--target=arm-neon").read_text()
    )
    verify(tmp_path / "case", "--target=arm-neon", "--atol=2e-5", "--rtol=0", "--cc", cc)
