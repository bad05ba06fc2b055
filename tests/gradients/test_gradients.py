"""`--grad` and the Gradient operator, end to end. tests/ops/gradient_test.cc checks the mathematics."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from tests.cli.commands import onnxcc, report
from tests.operators.oracle import giving, write_case
from tests.product import ROOT, verify

HEADER = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.preview.training": 1]>\n'
FINETUNE = ROOT / "examples/finetune/model.onnx"


def write(folder: Path, text: str, inputs: list[list[float]], outputs: list[list[float]]) -> Path:
    model = onnx.parser.parse_model(HEADER + text)
    feed = {port.name: np.array(x, np.float32) for port, x in zip(model.graph.input, inputs, strict=True)}
    write_case(folder / "case", model, [feed], giving([np.array(y, np.float32) for y in outputs]))
    return folder / "case"


def test_backward_pass_agrees_with_the_evaluator() -> None:
    variables = "image,conv1_weight,conv1_bias,conv2_weight,hidden,last"
    found = report("verify", FINETUNE, "--const", "label=2", "--grad", "loss", "--wrt", variables)
    compared = {output["name"] for output in found["sets"][0]["outputs"]}
    assert {f"{name}_grad" for name in variables.split(",")} <= compared


def test_scalar_initializer_is_a_variable(tmp_path: Path) -> None:
    text = """g (float[1] x) => (float[1] dx, float[1] dp) <float[1] p = {2}> {
        y = Pow(x, p)
        dx, dp = ai.onnx.preview.training.Gradient<xs = ["x", "p"], y = "y">(x, p)
    }"""
    verify(write(tmp_path, text, [[3]], [[6], [9 * np.log(3)]]))


def test_intermediate_variable_at_another_value(tmp_path: Path) -> None:
    text = """g (float[1] x, float[1] other) => (float[1] dh) {
        h = Identity(x)
        square = Mul(h, h)
        y = Mul(square, x)
        dh = ai.onnx.preview.training.Gradient<xs = ["h"], zs = ["x"], y = "y">(other, x)
    }"""
    verify(write(tmp_path, text, [[3], [5]], [[30]]))


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--grad", "loss"], 2, "go together"),
        (["--grad", "loss", "--wrt", "nothing"], 2, "no tensor 'nothing'"),
        (["--grad", "scores", "--wrt", "last"], 4, "'scores' must be a scalar"),
        (["--grad", "loss", "--wrt", "label"], 4, "floating-point"),
    ],
)
def test_refusals(tmp_path: Path, options: list[str], status: int, cause: str) -> None:
    assert cause in onnxcc("compile", FINETUNE, "-o", tmp_path / "net", *options, status=status).stderr
