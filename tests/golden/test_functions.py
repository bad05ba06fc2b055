"""The runtime's own exponentials and logarithms, against double precision over the whole range of a float."""

import json
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.operators.oracle import Array
from tests.product import ONNXCC, run

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "Exp": np.exp,
    "Log": np.log,
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
}
SETUPS = {
    "generic": ["--target=generic"],
    "host": [],
    "neon": ["--target=arm-neon", "--cc", "aarch64-linux-gnu-gcc -static", "--run", "qemu-aarch64"],
    "helium": ["--target=cortex-m55"],
}
TOOLS = {"neon": ["aarch64-linux-gnu-gcc", "qemu-aarch64"], "helium": ["clang", "qemu-system-arm"]}


@pytest.mark.parametrize("setup", SETUPS)
def test_the_relative_error_is_under_a_millionth(
    setup: str, tmp_path: Path, need: Callable[..., None]
) -> None:
    need(*TOOLS.get(setup, []))
    sizes = np.concatenate([np.geomspace(1e-44, 3e38, 900), np.linspace(0, 9, 900), [1, np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node(op, ["x"], [op]) for op in FUNCTIONS],
        "functions",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [onnx.ValueInfoProto(name=op) for op in FUNCTIONS],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    onnx.save(model, tmp_path / "model.onnx")
    with np.errstate(all="ignore"):
        expected = {op: f(x.astype(np.float64)).astype(np.float32) for op, f in FUNCTIONS.items()}
    np.savez(tmp_path / "data.npz", allow_pickle=False, x=x, **expected)
    options = ["--data", str(tmp_path / "data.npz"), "--rtol=1e-6", "--atol=2e-38", *SETUPS[setup]]
    (verdict,) = json.loads(run(ONNXCC, "verify", tmp_path / "model.onnx", "--json", *options))["sets"]
    assert [output["ok"] for output in verdict["outputs"]] == [True] * len(FUNCTIONS)
