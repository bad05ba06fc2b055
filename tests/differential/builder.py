"""Builds a graph node by node, and runs each node in ONNX Runtime as it is added.

That decides what is valid and gives the expected values. Every node also runs on shadows of its inputs, which
carry random errors of the size of rounding. They show how far a right result may be off, and they turn away
nodes whose result hangs on a tie or on cancellation.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.operators.oracle import Array, Draw

SETS = 2  # Of input data. A tensor's values are these, and then the shadows of each in turn.
SHADOWS = 3
MOST_ELEMENTS = 6000
LARGEST_FLOAT = 1e4
Dim = int | tuple[int, ...]  # One size, or a run-time size with its value in each set.


class Rejected(Exception):
    """The node is invalid, or no fair test."""


@dataclass(eq=False)
class Tensor:
    name: str
    values: list[Array]
    node: onnx.NodeProto | None = None
    sources: list["Tensor"] = field(default_factory=list)
    is_constant: bool = False
    is_position: bool = False  # An input that is only valid in some range.
    unit: float = 0  # The coarsest rounding on the way here; 0 where only integers led to it.
    tolerance: float = 0
    dequantized: bool = False  # It comes from a quantised tensor,
    requantized: int = 0  # through so many further quantisations, each good to one step.

    @property
    def dtype(self) -> Any:
        return self.values[0].dtype.type

    @property
    def dims(self) -> list[Dim]:
        sizes = zip(*(value.shape for value in self.values[:SETS]), strict=True)
        return [size[0] if len(set(size)) == 1 else size for size in sizes]

    @property
    def rank(self) -> int:
        return self.values[0].ndim

    def least(self, axis: int) -> int:
        return min(value.shape[axis] for value in self.values)

    def declaration(self) -> onnx.ValueInfoProto:
        dims = [dim if isinstance(dim, int) else symbol(dim) for dim in self.dims]
        return helper.make_tensor_value_info(self.name, code_of(self.dtype), dims)


def symbol(sizes: Sequence[int]) -> str:
    return "n_" + "_".join(map(str, sizes))


def code_of(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def is_float(dtype: Any) -> bool:
    return bool(np.issubdtype(dtype, np.floating))


def ancestry(outputs: Iterable[Tensor], stop: Callable[[Tensor], bool] = lambda _: False) -> list[Tensor]:
    """Each after its sources."""
    found: dict[Tensor, None] = {}

    def visit(tensor: Tensor) -> None:
        if tensor not in found:
            for source in [] if stop(tensor) else tensor.sources:
                visit(source)
            found[tensor] = None

    for output in outputs:
        visit(output)
    return list(found)


def make_graph(inputs: Sequence[Tensor], inner: Sequence[Tensor], outputs: Sequence[str]) -> onnx.GraphProto:
    return helper.make_graph(
        list({t.node.name: t.node for t in inner if t.node}.values()),
        "random",
        [t.declaration() for t in inputs],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(t.values[0], t.name) for t in inner if t.is_constant],
    )


def make_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def run_node(node: onnx.NodeProto, sources: Sequence[Tensor]) -> list[list[Array]]:
    """The values of each output."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    inputs = [t for t in sources if not t.is_constant]
    graph = make_graph(inputs, [t for t in sources if t.is_constant], node.output)
    graph.node.append(node)
    try:
        session = onnxruntime.InferenceSession(make_model(graph).SerializeToString(), options)
        runs = [session.run(None, {t.name: t.values[k] for t in inputs}) for k in range(SETS * (1 + SHADOWS))]
    except Exception as error:  # Its errors have no other common base.
        raise Rejected(error) from None
    return [list(values) for values in zip(*runs, strict=True)]


class Builder:
    def __init__(self, seed: int) -> None:
        self.draw = Draw(seed)
        self.names = (f"g{seed}_{k}" for k in count())
        self.pool: list[Tensor] = []  # What further nodes may read.
        self.varying = tuple(self.draw.several(SETS, 2, 19)) if self.draw.between(0, 3) == 0 else None

    def random(self, shape: Sequence[int], dtype: Any) -> Array:
        if np.dtype(dtype).itemsize == 1 and dtype is not np.bool_:
            return np.asarray(self.draw.generator.integers(0, 256, shape)).astype(dtype)
        values = self.draw.tensor(shape, dtype)
        # Quarters add and multiply exactly, so they make true ties.
        return np.asarray(np.round(values * 4) / 4, dtype) if is_float(dtype) and self.draw.flag() else values

    def input(self, dims: Sequence[Dim], dtype: Any, within: tuple[int, int] | None = None) -> Tensor:
        shapes = [[dim if isinstance(dim, int) else dim[k] for dim in dims] for k in range(SETS)]
        if max(np.prod(shape) for shape in shapes) > MOST_ELEMENTS:
            raise Rejected("too large")
        values = [
            np.asarray(self.draw.generator.integers(*within, shape), dtype)
            if within
            else self.random(shape, dtype)
            for shape in shapes
        ]
        return Tensor(next(self.names), values * (1 + SHADOWS), is_position=bool(within), unit=unit_of(dtype))

    def constant(self, value: Any, dtype: Any = np.int64) -> Tensor:
        values = [np.asarray(value, dtype)] * (SETS * (1 + SHADOWS))
        return Tensor(next(self.names), values, is_constant=True, unit=unit_of(dtype))

    def weights(self, shape: Sequence[int], dtype: Any, scale: float = 1) -> Tensor:
        """Its floats lose nothing when they are stored in 16 bits."""
        values = self.random(shape, dtype)
        return self.constant(np.round(values * 32) / 32 * scale if is_float(dtype) else values, dtype)

    def operand(self, dims: Sequence[Dim], dtype: Any) -> Tensor:
        """A tensor that is there already, a constant or a new input."""
        known = [t for t in self.pool if t.dims == dims and t.dtype is dtype and not t.requantized]
        if known and self.draw.between(0, 3):
            return self.draw.one_of(*known)
        sizes = [dim for dim in dims if isinstance(dim, int)]
        if sizes == dims and self.draw.between(0, 2):
            return self.weights(sizes, dtype)
        return self.input(dims, dtype)

    def add(self, op: str, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        return self.add_many(op, inputs, 1, **attributes)[0]

    def add_many(
        self,
        op: str,
        inputs: Sequence[Tensor | None],
        outputs: int,
        captures: Sequence[Tensor] = (),
        **attributes: Any,
    ) -> list[Tensor]:
        names = [next(self.names) for _ in range(outputs)]
        node = helper.make_node(op, [t.name if t else "" for t in inputs], names, names[0], **attributes)
        sources = list(dict.fromkeys([*filter(None, inputs), *captures]))
        results = [Tensor(*pair, node, sources) for pair in zip(names, run_node(node, sources), strict=True)]
        for result in results:
            result.unit = max(unit_of(result.dtype), *(t.unit for t in sources))
            result.dequantized = op == "DequantizeLinear" or any(t.dequantized for t in sources)
            rounds = op.startswith("QLinear") or (op == "QuantizeLinear" and result.dequantized)
            result.requantized = max(t.requantized for t in sources) + rounds
            self.assess(result)
        return results

    def assess(self, tensor: Tensor) -> None:
        """Disturbs the shadows, and sets the tolerance from them."""
        values = tensor.values
        if any(value.shape != values[k % SETS].shape for k, value in enumerate(values)):
            raise Rejected("the shape hangs on rounding")
        if not all(0 < value.size <= MOST_ELEMENTS for value in values):
            raise Rejected("empty or too large")
        peak = float(np.max([np.abs(value.astype(np.float64)).max() for value in values]))
        floating = is_float(tensor.dtype)
        if floating and not peak < LARGEST_FLOAT:
            raise Rejected("not finite, or on the way there")
        if tensor.requantized:
            tensor.tolerance = 1 if tensor.requantized == 1 and not floating else np.inf
            return
        scale = max(peak, 1)
        if floating and any(np.any(value % 0.0625) for value in values):
            for k in range(SETS, len(values)):
                noise = self.draw.generator.uniform(-1, 1, values[k].shape) * unit_of(tensor.dtype)
                values[k] = np.asarray(values[k] + noise * scale * (values[k] != 0), tensor.dtype)
        spread = max(np.abs(v.astype(np.float64) - values[k % SETS]).max() for k, v in enumerate(values))
        if spread > floating * min(100 * tensor.unit, 0.01) * scale:
            raise Rejected("ill-conditioned")
        tensor.tolerance = floating * float(6 * spread + 4 * tensor.unit * scale)


def unit_of(dtype: Any) -> float:
    """Doubles count as floats, because attributes are."""
    return 2.0**-10 if dtype is np.float16 else 2.0**-21 if is_float(dtype) else 0
