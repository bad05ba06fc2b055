"""The runtime's own elementary functions, against double precision over the whole range of a float."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.cli.commands import report
from tests.golden.vector_targets import VECTOR_BUILDS, Build
from tests.operators.oracle import Array
from tests.product import Need

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "Exp": np.exp,
    "Log": np.log,
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
}
OF_DOUBLES = {name: FUNCTIONS[name] for name in ("Exp", "Tanh", "Sigmoid")}
BUILDS = VECTOR_BUILDS | {"generic": Build("generic")}


@pytest.mark.parametrize("build", BUILDS)
def test_floats_are_right_to_a_millionth(build: str, tmp_path: Path, need: Need) -> None:
    # Near the multiples of a quarter turn, reducing the argument cancels the most digits.
    turns = np.pi / 2 * np.concatenate([np.arange(200), np.geomspace(200, 1e8, 300).round()])
    sizes = np.concatenate([np.geomspace(1e-44, 3e38, 900), np.linspace(0, 9, 900), turns])
    options = ["--rtol=1e-6", "--atol=2e-38", *BUILDS[build].options(need)]
    check_functions(FUNCTIONS, sizes.astype(np.float32), tmp_path, options)


@pytest.mark.parametrize("build", BUILDS)
def test_doubles_are_right_to_14_digits(build: str, tmp_path: Path, need: Need) -> None:
    sizes = np.concatenate(
        [np.geomspace(1e-300, 1e300, 900), np.linspace(0, 25, 900), np.linspace(690, 750, 99)]
    )
    check_functions(
        OF_DOUBLES, sizes, tmp_path, ["--rtol=1e-14", "--atol=3e-308", *BUILDS[build].options(need)]
    )


def test_the_largest_doubles_leave_a_tolerance(tmp_path: Path) -> None:
    check_functions({"Neg": np.negative}, np.array([np.finfo(np.float64).max]), tmp_path, [])


def check_functions(
    functions: dict[str, Callable[[Array], Array]], sizes: Array, tmp_path: Path, options: list[str]
) -> None:
    sizes = np.append(sizes, np.array([1, np.inf, np.nan], sizes.dtype))
    x = np.concatenate([sizes, -sizes])
    graph = helper.make_graph(
        [helper.make_node(op, ["x"], [op]) for op in functions],
        "functions",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [onnx.ValueInfoProto(name=op) for op in functions],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    onnx.save(model, tmp_path / "model.onnx")
    with np.errstate(all="ignore"):
        expected = {op: f(x.astype(np.float64)).astype(x.dtype) for op, f in functions.items()}
    np.savez(tmp_path / "data.npz", allow_pickle=False, x=x, **expected)
    options = ["--data", str(tmp_path / "data.npz"), *options]
    (verdict,) = report("verify", tmp_path / "model.onnx", *options)["sets"]
    assert [output["ok"] for output in verdict["outputs"]] == [True] * len(functions)
