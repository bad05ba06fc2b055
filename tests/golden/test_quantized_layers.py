"""Seeded quantised layers are within a step of ONNX Runtime, and give the same bits on every target."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.cli.commands import report
from tests.operators.oracle import ROUNDS, Array, Draw, Feed, write_case
from tests.product import CORTEX_M_TOOLS, Need, verify

LAYERS = 12


class Layers:
    """Builds one model out of layers that share nothing."""

    def __init__(self, seed: int) -> None:
        self.draw = Draw(seed)
        self.graph = helper.make_graph([], "layers", [], [])
        self.feed: Feed = {}

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value: Any, dtype: Any) -> str:
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def input(self, value: Array) -> str:
        name = f"x{len(self.feed)}"
        self.feed[name] = value
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, value.shape))
        return name

    def any_bytes(self, shape: list[int], dtype: Any) -> Array:
        return self.draw.generator.integers(0, 256, shape, np.uint8).view(dtype)

    def activations(self, shape: list[int]) -> str:
        """Within about 1 of zero. The bytes are either an input or an inner tensor."""
        dtype = self.draw.one_of(np.int8, np.uint8)
        scaling = self.constant(2**-7, np.float32), self.constant(self.any_bytes([], dtype), dtype)
        if self.draw.flag():
            return self.node("DequantizeLinear", self.input(self.any_bytes(shape, dtype)), *scaling)
        stored = self.node("QuantizeLinear", self.input(self.draw.tensor(shape)), *scaling)
        return self.node("DequantizeLinear", stored, *scaling)

    def weights(self, shape: list[int], axis: int) -> str:
        """Scaled so that the sums are about as large as the activations."""
        dtype, own = self.draw.one_of(np.int8, np.int8, np.uint8), self.draw.one_of([], [shape[axis]])
        scale = self.draw.generator.uniform(0.004, 0.012, own) / np.sqrt(np.prod(shape) / shape[axis])
        zero = np.zeros(own) if dtype is np.int8 else self.draw.generator.integers(110, 150, own)
        values = self.any_bytes(shape, dtype)
        # Most quantisers leave out -128, which lets a Cortex-M4 fold two columns into one number.
        if dtype is np.int8 and self.draw.one_of(True, True, False):
            values = np.maximum(values, -127)
        parts = (values, dtype), (scale, np.float32), (zero, dtype)
        return self.node("DequantizeLinear", *(self.constant(*part) for part in parts), axis=axis)

    def bias(self, size: int) -> str:
        return self.constant(self.draw.tensor([size]) / 4, np.float32)

    def conv(self) -> str:
        draw = self.draw
        rank, group = draw.between(1, 2), draw.one_of(1, 1, 1, 2, 7, 16)
        depth, maps = (1, group) if group > 2 else (draw.between(1, 21), group * draw.between(1, 19))
        if group <= 2 and draw.flag():
            depth = 4 * draw.between(1, 6)  # Such channels are widened a word at a time.
        kernel = draw.one_of([1] * rank, [3] * rank, draw.several(rank, 1, 4))
        return self.node(
            "Conv",
            self.activations([draw.between(1, 2), depth * group, *draw.several(rank, 7, 12)]),
            self.weights([maps, depth, *kernel], 0),
            self.bias(maps),
            group=group,
            strides=draw.several(rank, 1, 2),
            dilations=draw.several(rank, 1, 2),
            pads=[draw.between(0, size - 1) for size in kernel * 2],
        )

    def dense(self) -> str:
        rows, depth, columns = self.draw.one_of(1, 5), self.draw.between(1, 70), self.draw.between(1, 40)
        return self.node(
            "Gemm", self.activations([rows, depth]), self.weights([depth, columns], 1), self.bias(columns)
        )

    def without_weights(self) -> str:
        shape = [1, *self.draw.several(3, 3, 11)]
        op = self.draw.one_of("Add", "Mul", "MaxPool", "AveragePool", "GlobalAveragePool", "Softmax", "Tanh")
        operands = [self.activations(shape) for _ in range(2 if op in ("Add", "Mul") else 1)]
        window = {"kernel_shape": [3, 2], "pads": self.draw.several(4, 0, 1)}
        return self.node(op, *operands, **(window if op in ("MaxPool", "AveragePool") else {}))

    def model(self) -> onnx.ModelProto:
        for _ in range(LAYERS):
            y = self.draw.one_of(self.conv, self.conv, self.conv, self.dense, self.without_weights)()
            y = self.node("Relu", y) if self.draw.flag() else y
            dtype = self.draw.one_of(np.int8, np.uint8)
            scaling = self.constant(0.013, np.float32), self.constant(self.any_bytes([], dtype), dtype)
            self.graph.output.append(onnx.ValueInfoProto(name=self.node("QuantizeLinear", y, *scaling)))
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)


@pytest.fixture(scope="module", params=range(2 * ROUNDS))
def folder(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    layers, folder = Layers(request.param), tmp_path_factory.mktemp("layers") / "case"
    write_case(folder, layers.model(), [layers.feed])
    return folder


def outputs(folder: Path, *options: str) -> Any:
    return report("run", folder / "model.onnx", *options)["sets"]


@pytest.fixture(scope="module")
def generic_outputs(folder: Path) -> Any:
    return outputs(folder, "--target=generic")


def test_each_layer_is_within_a_step(folder: Path) -> None:
    verify(folder, "--steps", "1")


CORES = ["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55"]


@pytest.mark.parametrize(
    "options",
    [
        *([f"--target={target}"] for target in ["host", *CORES]),
        ["--target=cortex-m4", "--optimize=ram", "--cc=clang -Os"],
        ["--target=cortex-m4", "--optimize=size", "--cc=arm-none-eabi-gcc -O0"],
        ["--target=cortex-m4", "--cc=cc"],
    ],
    ids=" ".join,
)
def test_targets_give_the_same_bits(
    folder: Path, generic_outputs: Any, options: list[str], need: Need
) -> None:
    if options != ["--target=host"]:
        need(*CORTEX_M_TOOLS)
    same = outputs(folder, *options) == generic_outputs  # Too long for pytest to show.
    assert same
