"""Inputs that no model expects. The code may return an error code, but not trap, overrun or hang."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from tests.product import BOUND_INPUT, ONNXCC, SANITIZED, declared_inputs

WILD_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, 3e38, -3e38, 2.0**31, -(2.0**63), 2.0**64, 1]
SETS = 12


def wild(value: NDArray[Any], seed: str) -> NDArray[Any]:
    """`value`, with about half of its elements replaced by extremes."""
    generator = np.random.default_rng(list(seed.encode()))
    extremes: list[Any]
    if value.dtype.kind in "iu":
        limits = np.iinfo(value.dtype)
        extremes = [limits.min, limits.min + 1, limits.max, limits.max // 2 + 1, max(limits.min, -1), 0, 64]
    elif value.dtype.kind == "O":
        extremes = ["", " ", "-", "1e99999999999", "9" * 30, "é\N{SNOWMAN}"]
    else:
        extremes = WILD_FLOATS
    with np.errstate(over="ignore", invalid="ignore"):
        drawn = generator.choice(
            np.array(extremes, value.dtype if value.dtype.kind in "iuO" else float), value.shape
        )
        return np.where(generator.random(value.shape) < 0.5, np.asarray(drawn).astype(value.dtype), value)


def bound_inputs(found: Any) -> list[str]:
    """The inputs that a `verify` made constants, because they decide shapes."""
    return BOUND_INPUT.findall("\n".join(found["notes"]))


def verify_json(folder: Path, *options: str | Path) -> Any:
    command = [ONNXCC, "verify", folder / "model.onnx", "--json", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def reads_stale_memory(output: Any) -> bool:
    """Whether `verify` found that an output depends on the earlier contents of the arena."""
    return "held before" in output["mismatch"]


def check_wild_values(folder: Path) -> None:
    """Spoils the inputs of a folder's first data set, one at a time and then all at once.

    Those that decide shapes stay as they are, and so does a loop's count: a long run is what that asks for.
    """
    source = folder / "test_data_set_0"
    kept = bound_inputs(verify_json(folder, "--data", source, "--target=generic", "--cc=tcc"))
    kept += [node.input[0] for node in onnx.load(folder / "model.onnx").graph.node if node.op_type == "Loop"]
    inputs = enumerate(declared_inputs(folder))
    free = [k for k, value in inputs if value.name not in kept and value.type.HasField("tensor_type")]
    with tempfile.TemporaryDirectory() as root:
        for number in range(SETS):
            data = Path(root, f"test_data_set_{number}")
            shutil.copytree(source, data, ignore=shutil.ignore_patterns("output_*"))
            turn = number % (len(free) + 1)
            for k in free[turn : turn + 1] or free:
                value = numpy_helper.to_array(onnx.load_tensor(data / f"input_{k}.pb"))
                onnx.save_tensor(
                    numpy_helper.from_array(wild(value, f"{number} {k}")), data / f"input_{k}.pb"
                )
        report = verify_json(folder, "--data", root, "--target=generic", "--cc", SANITIZED)
    for verdict in report["sets"]:
        assert not verdict["failure"] or "code returned" in verdict["failure"], verdict
        assert not any(reads_stale_memory(output) for output in verdict["outputs"]), verdict
