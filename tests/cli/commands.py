"""Running onnxcc and reading its JSON reports, and writing small models for it."""

import json
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import onnx.parser

from tests.product import ONNXCC, ROOT, Failed

DIGITS = ROOT / "models/digits_f32/model.onnx"
DIGITS_INT8 = ROOT / "models/digits_int8/model.onnx"
# A quick build, for the tests in which the generated code is not the point.
QUICK = ["--target=generic", "--cc=cc -O0"]


def onnxcc(*words: str | Path, status: int = 0, **settings: Any) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([ONNXCC, *words], capture_output=True, text=True, timeout=300, **settings)
    if done.returncode != status:
        command = shlex.join(map(str, done.args))
        raise Failed(f"{command}\nended with status {done.returncode}:\n{done.stdout[:4000]}{done.stderr}")
    return done


def report(*words: str | Path, status: int = 0, **settings: Any) -> Any:
    return json.loads(onnxcc(*words, "--json", status=status, **settings).stdout)


def verdict(folder: Path, *options: str | Path, status: int = 0) -> Any:
    """The report of `verify` on a folder that holds a model and its data sets."""
    return report("verify", folder / "model.onnx", "--data", folder, *options, status=status)


def error_codes(found: Any) -> set[str]:
    """The error codes that the generated code returned during a `verify`, such as MODEL_ERR_INDEX."""
    return {code for one in found["sets"] for code in re.findall(r"code returned (\w+)", one["failure"])}


def used_fallback(found: Any) -> bool:
    """Whether a `verify` ran other code than the target's own intrinsics."""
    return any("fallback" in note for note in found["notes"])


def numbers_in(text: str) -> set[int]:
    """The whole numbers in a message or a text report, whatever words stand around them."""
    return {int(digits.replace(",", "")) for digits in re.findall(r"\d+(?:,\d{3})*", text)}


def parse_model(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.acme": 1]> g {graph}')


def saved(model: onnx.ModelProto, folder: Path) -> Path:
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def write_model(folder: Path, graph: str) -> Path:
    return saved(parse_model(graph), folder)
