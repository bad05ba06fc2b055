"""Compares single operators, run by the evaluator, with ONNX Runtime."""

import os
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from tests.wild import check_wild_values

Array = NDArray[Any]
Feed = dict[str, Array]
Oracle = Callable[[onnx.ModelProto], Any]  # Gives something with the `run` of an InferenceSession.
T = TypeVar("T")

BUILD = Path(os.environ.get("ONNXCC_BUILD", Path(__file__).parents[2] / "build"))
ROUNDS = int(os.environ.get("ONNXCC_ROUNDS", "1"))  # Multiplies the number of random cases.
WILD = int(os.environ.get("ONNXCC_WILD", "0"))  # So many of each test's cases also run as C, on wild values.


class Draw:
    """Seeded random choices, as plain Python values."""

    def __init__(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def between(self, low: int, high: int) -> int:
        return int(self.generator.integers(low, high, endpoint=True))

    def several(self, count: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def one_of(self, *choices: T) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def flag(self) -> int:
        return self.between(0, 1)

    def shape(self, least_rank: int = 1, most_rank: int = 4) -> list[int]:
        return self.several(self.between(least_rank, most_rank), 1, 5)

    def axes(self, rank: int, count: int) -> list[int]:
        """Distinct axes in any order, some counted from the end."""
        return [int(axis) - rank * self.flag() for axis in self.generator.permutation(rank)[:count]]

    def tensor(self, shape: Sequence[int], dtype: Any = np.float32) -> Array:
        if np.issubdtype(dtype, np.floating):
            return np.asarray(self.generator.standard_normal(shape), dtype)
        if dtype is np.bool_:
            return np.asarray(self.generator.integers(0, 2, shape), dtype)
        return np.asarray(self.generator.integers(max(np.iinfo(dtype).min, -9), 10, shape), dtype)


@dataclass
class Const:
    """An input that is stored in the model."""

    value: Array


def ints(values: Any) -> Const:
    return Const(np.array(values, np.int64))


@dataclass
class Case:
    """One node. The (input, axis) pairs in `varying` share a dimension that is only known at run time."""

    op: str
    opset: int
    inputs: Sequence[Array | Const | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    varying: Sequence[tuple[int, int]] = ()
    domain: str = ""

    def feeds(self) -> list[Feed]:
        first = {f"x{k}": x for k, x in enumerate(self.inputs) if isinstance(x, np.ndarray)}
        longer = dict(first)
        for k, axis in self.varying:
            x = longer[f"x{k}"]
            longer[f"x{k}"] = x.take(range(x.shape[axis] + 3), axis, mode="wrap")
        return [first, longer] if self.varying else [first]

    def model(self) -> onnx.ModelProto:
        names = ["" if x is None else f"x{k}" for k, x in enumerate(self.inputs)]
        results = [f"y{k}" for k in range(self.outputs)]
        node = helper.make_node(self.op, names, results, domain=self.domain, **self.attributes)
        graph = helper.make_graph([node], "case", [], [onnx.ValueInfoProto(name=y) for y in results])
        for k, x in enumerate(self.inputs):
            if isinstance(x, Const):
                graph.initializer.append(numpy_helper.from_array(x.value, names[k]))
            elif x is not None:
                dims = ["N" if (k, axis) in self.varying else dim for axis, dim in enumerate(x.shape)]
                dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
                graph.input.append(helper.make_tensor_value_info(names[k], dtype, dims))
        opsets = {"": 17, self.domain: self.opset}
        imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)


def runtime(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def giving(outputs: Sequence[Array]) -> Oracle:
    """An oracle for results that are known beforehand."""
    return lambda _: SimpleNamespace(run=lambda *_: outputs)


def write_case(folder: Path, model: onnx.ModelProto, feeds: Sequence[Feed], oracle: Oracle = runtime) -> None:
    """Writes the model, the inputs and the oracle's outputs in the layout of the backend tests."""
    session = oracle(model)
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    for number, feed in enumerate(feeds):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        inputs = [feed[declared.name] for declared in model.graph.input]
        for kind, tensors in (("input", inputs), ("output", session.run(None, feed))):
            for k, tensor in enumerate(tensors):
                is_list = isinstance(tensor, list)
                proto = numpy_helper.from_list([*tensor]) if is_list else numpy_helper.from_array(tensor)
                (data / f"{kind}_{k}.pb").write_bytes(proto.SerializeToString())


def check_models(
    models: Sequence[tuple[onnx.ModelProto, Sequence[Feed]]], tolerance: str = "backend"
) -> None:
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, str(k)) for k in range(len(models))]
        for folder, (model, feeds) in zip(folders, models, strict=True):
            write_case(folder, model, feeds)
        command: list[str | Path] = [BUILD / "tests/evaluate_cases", "--tolerance", tolerance, *folders]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        for folder in folders[:WILD]:
            check_wild_values(folder)
    failed = [int(line[5 : line.index(":")]) for line in done.stdout.splitlines() if line.startswith("FAIL ")]
    shown = [onnx.printer.to_text(models[k][0]) for k in failed[:3]]
    assert done.returncode == 0, "\n".join([done.stdout, done.stderr, *shown])


def check(make: Callable[[Draw], Case], count: int = 30, tolerance: str = "backend") -> None:
    """Draws `count` cases, with a seed that follows from the name of `make`."""
    draw = Draw(zlib.crc32(make.__name__.encode()))
    cases = [make(draw) for _ in range(count * ROUNDS)]
    check_models([(case.model(), case.feeds()) for case in cases], tolerance)
