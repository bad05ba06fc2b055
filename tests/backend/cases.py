"""The backend tests of the onnx package, as folders. It ships those of single nodes only as code."""

import fcntl
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import DATA_DIR, load_model_tests

from tests.operators.oracle import BUILD
from tests.product import model_folders

NODE_TESTS = BUILD / f"onnx-{onnx.__version__}-node-tests"


def serialized(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value).SerializeToString()
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value).SerializeToString()
    tensor = value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
    return tensor.SerializeToString()


def write(case: TestCase, folder: Path) -> None:
    assert case.model is not None and case.data_sets is not None
    folder.mkdir()
    onnx.save(case.model, folder / "model.onnx")
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, values, declared in (("input", inputs, graph.input), ("output", outputs, graph.output)):
            for k, value in enumerate(values):
                (data / f"{kind}_{k}.pb").write_bytes(serialized(value, declared[k]))


def write_node_tests() -> None:
    """The folder appears whole or not at all, so an interrupted run leaves no part of the suite out."""
    with warnings.catch_warnings(action="ignore"):  # The cases overflow and divide by zero on purpose.
        cases = load_model_tests(kind="node")
    unfinished = NODE_TESTS.with_name(f"{NODE_TESTS.name}.unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir()
    for case in cases:
        write(case, unfinished / case.name)
    unfinished.rename(NODE_TESTS)


def backend_folders() -> list[Path]:
    """Writes the node tests into the build folder on first use, which takes some seconds."""
    BUILD.mkdir(exist_ok=True)
    with (BUILD / "node-tests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Each worker of pytest-xdist collects the tests for itself.
        if not NODE_TESTS.exists():
            write_node_tests()
    return model_folders(NODE_TESTS) + model_folders(Path(DATA_DIR, "simple"))
