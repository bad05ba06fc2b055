"""What the tests of the command line share."""

import json
import subprocess
from pathlib import Path
from typing import Any

import onnx.parser

from tests.product import ONNXCC, ROOT

DIGITS = ROOT / "models/digits_f32/model.onnx"
DIGITS_INT8 = ROOT / "models/digits_int8/model.onnx"


def onnxcc(*words: str | Path, status: int = 0, **settings: Any) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([ONNXCC, *words], capture_output=True, text=True, timeout=300, **settings)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def report(*words: str | Path, status: int = 0, **settings: Any) -> Any:
    return json.loads(onnxcc(*words, "--json", status=status, **settings).stdout)


def parse_model(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.acme": 1]> g {graph}')


def saved(model: onnx.ModelProto, folder: Path) -> Path:
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def write_model(folder: Path, graph: str) -> Path:
    return saved(parse_model(graph), folder)
