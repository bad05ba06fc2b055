"""--backend: matrix products in OpenBLAS, and regions that onnxcc compiles apart and links back in."""

import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, onnxcc, report
from tests.layers import save_model
from tests.product import ONNXCC, ROOT

OPENBLAS = ["--backend", "cblas", "--link", "-lopenblas"]
# The types of the operands, the operator, and the function that should take it.
PRODUCTS = [
    (["float[3, 5]", "float[5, 4]"], "Gemm", "sgemm"),
    (
        ["float[5, 3]", "float[4, 5]", "float[4]"],
        "Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>",
        "sgemm",
    ),
    (["float[5, 3]", "float[5, 4]", "float[3, 1]"], "Gemm<transA = 1>", "sgemm"),
    (["float[1, 5]", "float[4, 5]", "float"], "Gemm<transB = 1>", "sgemv"),
    (["double[n, 5]", "double[5, 4]", "double[n, 4]"], "Gemm", "dgemm"),
    (["float[2, n, 5]", "float[5, 4]"], "MatMul", "sgemm"),
    (["float[2, 1, 3, n]", "float[6, n, 4]"], "MatMul", "sgemm"),
    (["float[3, 5]", "float[n, 5, 4]"], "MatMul", "sgemm"),
    (["float[5]", "float[2, 5, 4]"], "MatMul", "sgemv"),
    (["float[2, 3, 5]", "float[5]"], "MatMul", "sgemm"),
    (["double[5]", "double[5]"], "MatMul", "dgemv"),
    (["int32[3, 5]", "int32[5, 4]"], "MatMul", None),
    (["float[3, 0]", "float[0, 4]"], "MatMul", None),
]


def test_every_form_of_product(tmp_path: Path) -> None:
    inputs, outputs, nodes = [], [], []
    data: dict[str, Any] = {}
    for k, (types, operator, _) in enumerate(PRODUCTS):
        names = [f"x{k}_{position}" for position in range(len(types))]
        for name, text in zip(names, types, strict=True):
            element, _, dims = text.rstrip("]").partition("[")
            shape = [int(dim) for dim in dims.replace("n", "3").split(",") if dim]
            values = np.random.default_rng(len(data)).integers(-9, 9, shape)
            data[name] = np.asarray(values, "float32" if element == "float" else element)
            inputs.append(f"{text} {name}")
        outputs.append(f"{element}[] y{k}")
        nodes.append(f"y{k} = {operator}({', '.join(names)})")
    model = save_model(tmp_path, f"({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(nodes)} }}")
    np.savez(tmp_path / "data.npz", **data)
    onnxcc("verify", model, *OPENBLAS, "--dim", "n<=7", "--data", tmp_path / "data.npz")
    kernels = report("inspect", model, "--backend", "cblas", "--dim", "n<=7")["kernels"]
    calls = {k["nodes"][0]["name"]: k["schedule"] for k in kernels if k["schedule"].startswith("calls")}
    assert calls == {f"y{k}": f"calls cblas_{name}" for k, (_, _, name) in enumerate(PRODUCTS) if name}


def test_cblas_in_a_model() -> None:
    onnxcc("verify", DIGITS, *OPENBLAS)
    found = report("inspect", DIGITS, "--backend", "cblas")
    assert found["macs"] == report("inspect", DIGITS)["macs"]
    assert [k["macs"] for k in found["kernels"] if k["schedule"] == "calls cblas_sgemv"] == [2560]
    idle = report("inspect", DIGITS, "--backend", "cblas,min-macs=2561")
    assert idle["outside_functions"] == [] and len(idle["notes"]) == 1


def regions(folder: Path, model: Path, backend: str) -> list[list[str]]:
    """The operators of each region."""
    onnxcc("compile", model, "-o", folder / "out/main", "--backend", backend)
    files = sorted((folder / "out").glob("*.onnx"))
    for file in files:
        onnx.checker.check_model(file, full_check=True)
    return [[node.op_type for node in onnx.load(file).graph.node] for file in files]


def link_back(folder: Path, model: Path, backend: str, *options: str | Path) -> None:
    for file in (folder / "out").glob("*.onnx"):
        assert report("compile", file, "-o", file.with_suffix(""))["arena_bytes"] <= 8192
        options += ("--link", file.with_suffix(".c"))
    onnxcc("verify", model, "--backend", f"{backend},scratch=8192", *options)


def test_adjacent_matches_merge_and_layouts_change_at_the_edges(tmp_path: Path) -> None:
    backend = "onnx,name=npu,match=Conv+Relu,match=Softmax,layout=nhwc"
    assert regions(tmp_path, DIGITS, backend) == [
        ["Transpose", "Conv", "Relu", "Conv", "Relu", "Transpose"],
        ["Softmax"],
    ]
    assert "float *relu2 /* f32[1, 4, 4, 16] */" in (tmp_path / "out/main.h").read_text()
    link_back(tmp_path, DIGITS, backend)


def test_a_merge_makes_no_cycle(tmp_path: Path) -> None:
    model = save_model(
        tmp_path,
        """(float[1, 4, 3, 5] x) => (float[1, 4, 3, 5] y, float[1, 4, 3, 5] b) {
           a = Relu(x)  b = Add(a, w)  ours = Tanh(b)  c = Add(ours, a)  y = Relu(c) }""",
        w=(4, 1, 1),
    )
    backend = "onnx,match=Relu,match=Add"
    assert regions(tmp_path, model, backend) == [["Relu", "Add"], ["Add", "Relu"]]
    link_back(tmp_path, model, backend + ",layout=nchw", "--io", "arena")


def test_two_regions_do_not_wait_for_each_other(tmp_path: Path) -> None:
    model = save_model(
        tmp_path,
        """(float[4] x) => (float[4] y, float[4] z) {
           a = Relu(x)  b = Neg(x)  p = Tanh(a)  q = Tanh(b)  y = Add(a, q)  z = Add(b, p) }""",
    )
    backend = "onnx,match=Relu,match=Neg,match=Add"
    assert regions(tmp_path, model, backend) == [["Relu", "Add"], ["Neg"], ["Add"]]
    link_back(tmp_path, model, backend)


def test_a_chain_needs_single_readers_and_fixed_shapes(tmp_path: Path) -> None:
    model = save_model(
        tmp_path,
        """(float[n, 4] x) => (float[n, 4] y) {
           a = Neg(x)  b = Relu(a)  c = Add(a, b)  d = Neg(c)  y = Relu(d) }""",
    )
    assert regions(tmp_path, model, "onnx,match=Neg+Relu") == [["Neg", "Relu"]]
    assert (
        report("inspect", model, "--backend", "onnx,match=Relu", "--dim", "n<=3")["outside_functions"] == []
    )


def test_quantised_regions_keep_their_weights_and_scales(tmp_path: Path) -> None:
    backend = "onnx,match=DequantizeLinear+Conv+QuantizeLinear,layout=nhwc"
    (operators,) = regions(tmp_path, DIGITS_INT8, backend)
    assert (operators.count("Conv"), operators.count("DequantizeLinear")) == (2, 6)
    link_back(tmp_path, DIGITS_INT8, backend)
    assert (
        report("inspect", DIGITS_INT8, "--backend", backend)["inputs"]
        == report("inspect", DIGITS_INT8)["inputs"]
    )


def test_gradients_pass_beside_a_call_but_not_through_it(tmp_path: Path) -> None:
    model = save_model(
        tmp_path,
        """(float[2, 3] x, float[2, 4] v) => (float y) {
           a = MatMul(x, w)  b = Mul(a, v)  y = ReduceSum<keepdims = 0>(b) }""",
        w=(3, 4),
    )
    onnxcc("verify", model, *OPENBLAS, "--grad", "y", "--wrt", "v", "--replaceable", "w")
    assert "outside code" in onnxcc("verify", model, *OPENBLAS, "--grad", "y", "--wrt", "x", status=4).stderr


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("blas", "cblas"),
        ("onnx", "match="),
        ("onnx,match=Conv+relu", "Relu"),
        ("cblas,header=a>b", "#include"),
    ],
)
def test_wrong_usage(value: str, message: str) -> None:
    assert message in onnxcc("inspect", DIGITS, "--backend", value, status=2).stderr


def test_example(tmp_path: Path) -> None:
    environment = {**os.environ, "ONNXCC": str(ONNXCC)}
    shown = subprocess.check_output(
        [ROOT / "examples/outside/run.sh"], cwd=tmp_path, env=environment, text=True
    )
    assert "com_acme_Denoise, npu0_run, cblas_sgemv" in shown
    assert "This is a 7" in shown
