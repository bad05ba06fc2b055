"""Builds a graph node by node, and runs each node in ONNX Runtime as it is added.

That decides what is valid and gives the expected values. Every node also runs on shadows of its inputs, which
carry random errors of the size of rounding. They show how far a right result may be off, and they turn away
nodes whose result hangs on a tie or on cancellation.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.operators.oracle import Array, Draw

SHADOWS = 3  # For each data set.
OPSETS = {"": 23, "com.microsoft": 1, "ai.onnx.ml": 3}
Dim = int | tuple[int, ...]  # One size, or a run-time size with its value in each set.


class Rejected(Exception):
    """The node is invalid, or no fair test."""


def require(condition: Any) -> None:
    if not condition:
        raise Rejected("the rule does not apply")


@dataclass(frozen=True)
class Limits:
    elements: int = 6000  # Of an input or a result.
    weights: int = 1 << 20
    largest_float: float = 1e4
    has_doubles: bool = True


@dataclass(eq=False)
class Tensor:
    name: str
    values: list[Array]  # One for each data set, and then as many again for each shadow.
    node: onnx.NodeProto | None = None
    sources: list["Tensor"] = field(default_factory=list)
    is_constant: bool = False
    is_position: bool = False  # An input that is only valid in some range.
    unit: float = 0  # The coarsest rounding on the way here; 0 where only integers led to it.
    tolerance: float = 0
    dequantized: bool = False  # Whether it comes from a quantised tensor.
    requantized: int = 0  # How many further quantisations lie on that way. Each is good to one step.
    options: list[str] = field(default_factory=list)  # What onnxcc is told about this input.
    passed: list[Array] | None = None  # The values in the form that --input gives them.
    successor: "Tensor | None" = None  # The output that --state feeds back to this input.
    last_axis: int | None = None  # If this becomes an output, --last keeps one position of that axis.

    @property
    def sets(self) -> int:
        return len(self.values) // (1 + SHADOWS)

    @property
    def dtype(self) -> Any:
        return self.values[0].dtype.type

    @property
    def dims(self) -> list[Dim]:
        sizes = zip(*(value.shape for value in self.values[: self.sets]), strict=True)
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
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11)


def plain_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def run_node(node: onnx.NodeProto, sources: Sequence[Tensor]) -> list[list[Array]]:
    """The values of each output."""
    inputs = [t for t in sources if not t.is_constant]
    graph = make_graph(inputs, [t for t in sources if t.is_constant], node.output)
    graph.node.append(node)
    try:
        session = plain_session(make_model(graph).SerializeToString())
        feeds = [{t.name: t.values[k] for t in inputs} for k in range(len(sources[0].values))]
        runs = [session.run(None, feed) for feed in feeds]
    except Exception as error:  # Its errors have no other common base.
        raise Rejected(error) from None
    return [list(values) for values in zip(*runs, strict=True)]


class Builder:
    def __init__(self, seed: int, limits: Limits = Limits(), sets: int = 2) -> None:  # noqa: B008
        self.draw = Draw(seed)
        self.limits = limits
        self.sets = sets
        self.names = (f"g{seed}_{k}" for k in count())
        self.pool: list[Tensor] = []  # What further nodes may read.
        self.varying = self.run_time_size(2, 19) if self.draw.between(0, 3) == 0 else None

    def run_time_size(self, least: int, most: int) -> tuple[int, ...]:
        return tuple(self.draw.several(self.sets, least, most))

    def random(self, shape: Sequence[int], dtype: Any) -> Array:
        if np.dtype(dtype).itemsize == 1 and dtype is not np.bool_:
            return np.asarray(self.draw.generator.integers(0, 256, shape)).astype(dtype)
        values = self.draw.tensor(shape, dtype)
        # Quarters add and multiply exactly, so they make true ties.
        return np.asarray(np.round(values * 4) / 4, dtype) if is_float(dtype) and self.draw.flag() else values

    def input(self, dims: Sequence[Dim], dtype: Any, within: tuple[int, int] | None = None) -> Tensor:
        shapes = [[dim if isinstance(dim, int) else dim[k] for dim in dims] for k in range(self.sets)]
        if max(np.prod(shape) for shape in shapes) > self.limits.elements:
            raise Rejected("too large")
        values = [
            np.asarray(self.draw.generator.integers(*within, shape), dtype)
            if within
            else self.random(shape, dtype)
            for shape in shapes
        ]
        return replace(self.input_of(values), is_position=bool(within))

    def input_of(self, values: list[Array]) -> Tensor:
        """An input with one of `values` in each data set."""
        require(self.limits.has_doubles or values[0].dtype != np.float64)
        require(all(value.size <= self.limits.elements for value in values))
        return Tensor(next(self.names), values * (1 + SHADOWS), unit=unit_of(values[0].dtype.type))

    def constant(self, value: Any, dtype: Any = np.int64) -> Tensor:
        require(np.size(value) <= self.limits.weights)
        values = [np.asarray(value, dtype)] * (self.sets * (1 + SHADOWS))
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
        results = self.evaluate(op, inputs, outputs, captures, attributes)
        for result in results:
            self.assess(result)
        return results

    def add_masked(self, op: str, *inputs: Tensor) -> Tensor:
        """For scores on their way to a softmax, which may be minus infinity. They are not compared."""
        (result,) = self.evaluate(op, inputs, 1, (), {})
        result.tolerance = np.inf
        return result

    def evaluate(
        self,
        op: str,
        inputs: Sequence[Tensor | None],
        outputs: int,
        captures: Sequence[Tensor],
        attributes: dict[str, Any],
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
        return results

    def feed_back(self, states: dict[Tensor, Tensor], outputs: Sequence[Tensor]) -> None:
        """Makes the data sets consecutive calls, in which each input of `states` finds its last output.

        Each round settles one more call.
        """
        computed = [t for t in ancestry([*outputs, *states.values()]) if t.node]
        for _ in range(self.sets - 1):
            for state, successor in states.items():
                state.successor = successor
                state.values = [
                    successor.values[k - 1] if k % self.sets else first
                    for k, first in enumerate(state.values)
                ]
            for t in computed:
                assert t.node
                t.values = run_node(t.node, t.sources)[list(t.node.output).index(t.name)]
                self.assess(t)

    def assess(self, tensor: Tensor) -> None:
        """Disturbs the shadows, and sets the tolerance from them."""
        values = tensor.values
        require(self.limits.has_doubles or tensor.dtype is not np.float64)
        if any(value.shape != values[k % self.sets].shape for k, value in enumerate(values)):
            raise Rejected("the shape hangs on rounding")
        if not all(0 < value.size <= self.limits.elements for value in values):
            raise Rejected("empty or too large")
        peak = float(np.max([np.abs(value.astype(np.float64)).max() for value in values]))
        floating = is_float(tensor.dtype)
        if floating and not peak < self.limits.largest_float:
            raise Rejected("not finite, or on the way there")
        if tensor.requantized:
            tensor.tolerance = 1 if tensor.requantized == 1 and not floating else np.inf
            return
        scale = max(peak, 1)
        if floating and any(np.any(value % 0.0625) for value in values):
            for k in range(self.sets, len(values)):
                noise = self.draw.generator.uniform(-1, 1, values[k].shape) * unit_of(tensor.dtype)
                values[k] = np.asarray(values[k] + noise * scale * (values[k] != 0), tensor.dtype)
        spread = max(np.abs(v.astype(np.float64) - values[k % self.sets]).max() for k, v in enumerate(values))
        if spread > floating * min(100 * tensor.unit, 0.01) * scale:
            raise Rejected("ill-conditioned")
        tensor.tolerance = floating * float(6 * spread + 4 * tensor.unit * scale)


def unit_of(dtype: Any) -> float:
    """Doubles count as floats, because attributes are."""
    return 2.0**-10 if dtype is np.float16 else 2.0**-21 if is_float(dtype) else 0
