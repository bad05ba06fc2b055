"""Models written as ONNX text, and their comparison with ONNX Runtime."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

from tests.operators.oracle import BUILD, Array, Oracle, runtime, write_case
from tests.product import ONNXCC, run, verify


def parse(text: str, opset: int = 20) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')


def floats(*shape: int) -> Array:
    return np.asarray(np.random.default_rng(shape).standard_normal(shape), np.float32)


def strings(values: Any) -> Array:
    return np.array(values, object)


def as_input(value: Any) -> Any:
    return np.array(value) if isinstance(value, int) else value


def agree(
    model: onnx.ModelProto, *feeds: dict[str, Any], options: str = "", oracle: Oracle = runtime
) -> None:
    """Runs the model in the evaluator, and as C."""
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "case")
        write_case(folder, model, [{name: as_input(x) for name, x in feed.items()} for feed in feeds], oracle)
        run(BUILD / "tests/evaluate_cases", folder)
        verify(folder, *options.split())


def onnxcc(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([ONNXCC, *arguments], capture_output=True, text=True, check=False, timeout=60)


def compile_in(folder: Path, model: onnx.ModelProto | bytes, *options: str) -> tuple[int, str]:
    """The exit status, and all that onnxcc printed. The pair is m.c and m.h."""
    (folder / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    done = onnxcc("compile", folder / "model.onnx", "-o", folder / "m", *options)
    return done.returncode, done.stdout + done.stderr
