"""The rules that families share. Each proposes nodes loosely, and the builder turns away invalid ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from tests.differential.builder import (
    Builder,
    Dim,
    Rejected,
    Tensor,
    ancestry,
    code_of,
    is_float,
    make_graph,
    require,
)

Rule = Callable[[Builder, Tensor], Tensor]
Weights = Callable[[Sequence[Dim]], Tensor]

MOST_PROPOSALS = 200  # For one graph.
TYPES = [np.float32] * 12 + [np.float16, np.float64, np.bool_, np.int8, np.uint8, np.int16, np.uint16]
TYPES += [np.int32, np.int32, np.uint32, np.int64, np.int64, np.uint64]
SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 67]
FLOAT_UNARY = ["Relu"] * 3 + ["Sigmoid", "Tanh", "Erf", "Exp", "Log", "Sqrt", "Abs", "Neg", "Floor", "Ceil"]
FLOAT_UNARY += ["Round", "Sign", "Reciprocal", "Softplus", "Softsign", "Elu", "Selu", "LeakyRelu"]
FLOAT_UNARY += [
    "HardSigmoid",
    "HardSwish",
    "Gelu",
    "Mish",
    "Sin",
    "Cos",
    "Atan",
    "IsNaN",
    "IsInf",
    "Identity",
]
COMPARISONS = ["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"]
REDUCTIONS = ["Sum", "Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"]


def size(b: Builder) -> int:
    return b.draw.one_of(*SIZES)


def new_input(b: Builder, dtype: Any, rank: int) -> Tensor:
    dims: list[Dim] = [b.draw.one_of(*SIZES[: len(SIZES) - 2 * rank]) for _ in range(rank)]
    if rank > 2:
        dims[:2] = [b.draw.one_of(1, 1, 1, 2, 3), size(b)]
    if b.varying and rank:
        dims[b.draw.between(0, rank - 1)] = b.varying
    return b.input(dims, dtype)


def an_axis(b: Builder, x: Tensor) -> int:
    require(x.rank)
    return b.draw.axes(x.rank, 1)[0]


def some_axes(b: Builder, x: Tensor) -> list[int]:
    require(x.rank)
    return b.draw.axes(x.rank, b.draw.between(1, x.rank))


def fixed(x: Tensor, axis: int) -> int:
    require(-x.rank <= axis < x.rank and isinstance(x.dims[axis], int))
    return x.least(axis)


def with_dim(x: Tensor, axis: int, dim: Dim) -> list[Dim]:
    return [dim if k == axis % x.rank else old for k, old in enumerate(x.dims)]


def broadcast_dims(b: Builder, x: Tensor) -> list[Dim]:
    if b.draw.flag():
        return x.dims
    dims = [b.draw.one_of(1, 1, 3) if dim == 1 else b.draw.one_of(dim, dim, 1) for dim in x.dims]
    return dims[b.draw.between(0, x.rank) :]


def unary(b: Builder, x: Tensor) -> Tensor:
    if x.dtype is np.bool_:
        return b.add("Not", x)
    if b.draw.between(0, 7) == 0:
        return b.add("Clip", x, b.constant(0, x.dtype), b.constant(b.draw.one_of(1, 6), x.dtype))
    return b.add(
        b.draw.one_of(*FLOAT_UNARY if is_float(x.dtype) else ["Abs", "Neg", "Sign", "BitwiseNot"]), x
    )


def binary(b: Builder, x: Tensor) -> Tensor:
    ops = ["Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max", b.draw.one_of(*COMPARISONS)]
    ops += ["PRelu", "Pow"] if is_float(x.dtype) else ["Mod", "BitwiseAnd", "BitwiseXor", "BitShift"]
    op = b.draw.one_of(*["And", "Or", "Xor"] if x.dtype is np.bool_ else ops)
    pair = [x, b.operand(broadcast_dims(b, x), x.dtype)][:: b.draw.one_of(1, -1)]
    if op in ("Div", "Mod") and not is_float(x.dtype):  # ONNX Runtime would trap on these.
        pair = [x, b.input(broadcast_dims(b, x), x.dtype, (1, 9))]
        pair[1].is_position = False
    if op == "BitShift":
        counts = replace(b.input(broadcast_dims(b, x), x.dtype, (0, 8)), is_position=False)
        return b.add(op, x, counts, direction=b.draw.one_of("LEFT", "RIGHT"))
    if op == "Pow":
        pair = [x, b.constant(b.draw.one_of(2, 3, 0.5, -1), x.dtype)]
    return b.add(op, *pair)


def where(b: Builder, x: Tensor) -> Tensor:
    other = b.operand(broadcast_dims(b, x), x.dtype)
    mask = b.add("Less", x, other) if b.draw.flag() else b.operand(broadcast_dims(b, x), np.bool_)
    return b.add("Where", mask, x, other)


def cast(b: Builder, x: Tensor) -> Tensor:
    to = b.draw.one_of(*TYPES[8:])
    if is_float(x.dtype) and np.issubdtype(to, np.integer):  # ONNX leaves the rest undefined.
        require(
            all(np.iinfo(to).min <= float(v.min()) and float(v.max()) <= np.iinfo(to).max for v in x.values)
        )
    return b.add("Cast", x, to=code_of(to))


def reduce(b: Builder, x: Tensor) -> Tensor:
    if b.draw.between(0, 4) == 0:
        op = b.draw.one_of("ArgMax", "ArgMin")
        return b.add(op, x, axis=an_axis(b, x), keepdims=b.draw.flag(), select_last_index=b.draw.flag())
    op = b.draw.one_of(*REDUCTIONS if is_float(x.dtype) else ["Sum", "Max", "Min"])
    # ONNX Runtime sums integers as doubles, and saturates.
    require(all(np.abs(value.astype(np.float64)).sum() < 2**31 for value in x.values))
    return b.add("Reduce" + op, x, b.constant(some_axes(b, x)), keepdims=b.draw.flag())


def softmax(b: Builder, x: Tensor) -> Tensor:
    return b.add(b.draw.one_of("Softmax", "LogSoftmax"), x, axis=an_axis(b, x))


def normalize(b: Builder, x: Tensor) -> Tensor:
    op = b.draw.one_of("LayerNormalization", "BatchNormalization", "InstanceNormalization")
    axis = an_axis(b, x)
    if op == "LayerNormalization":
        return b.add(op, x, b.operand(x.dims[axis:], x.dtype), b.operand(x.dims[axis:], x.dtype), axis=axis)
    if op == "InstanceNormalization":
        # On a flat channel ONNX Runtime cancels badly, where the answer is exactly the bias.
        require(x.rank > 2 and is_float(x.dtype))
        require(all(np.ptp(value, tuple(range(2, x.rank))).all() for value in x.values))
    channels = fixed(x, 1)
    vectors = [b.constant(np.abs(b.random([channels], np.float32)) + 0.5, x.dtype) for _ in range(4)]
    return b.add(op, x, *vectors[: 4 if op == "BatchNormalization" else 2])


def transpose(b: Builder, x: Tensor) -> Tensor:
    require(x.rank > 1)
    return b.add("Transpose", x, perm=[axis % x.rank for axis in b.draw.axes(x.rank, x.rank)])


def reshape(b: Builder, x: Tensor) -> Tensor:
    if x.rank == 0 or b.draw.between(0, 3) == 0:
        return b.add("Unsqueeze", x, b.constant([b.draw.between(0, x.rank)]))
    kept = b.draw.between(0, x.rank - 1)
    rest = int(np.prod([dim for dim in x.dims[kept:] if isinstance(dim, int)]))
    factor = b.draw.one_of(*[n for n in range(1, rest + 1) if rest % n == 0])
    return b.add("Reshape", x, b.constant([0] * kept + b.draw.one_of([-1], [-1, factor], [factor, -1])))


def take_slice(b: Builder, x: Tensor) -> Tensor:
    axes = some_axes(b, x)
    steps = [b.draw.one_of(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [b.draw.between(0, x.least(axis) // 2) for axis in axes]
    spans = [
        [s, b.draw.one_of(99, -1)] if k > 0 else [-1 - s, -99] for s, k in zip(starts, steps, strict=True)
    ]
    return b.add("Slice", x, *map(b.constant, [*zip(*spans, strict=True), axes, steps]))


def split(b: Builder, x: Tensor) -> Tensor:
    axis = an_axis(b, x)
    first = b.draw.between(0, fixed(x, axis))
    parts = b.add_many("Split", [x, b.constant([first, x.least(axis) - first])], 2, axis=axis)
    b.pool.append(parts[0])
    return parts[1]


def concat(b: Builder, x: Tensor) -> Tensor:
    axis = an_axis(b, x)
    dims = [b.draw.one_of(x.dims, with_dim(x, axis, size(b))) for _ in range(b.draw.between(1, 3))]
    parts = [x, *(b.operand(each, x.dtype) for each in dims)]
    return b.add("Concat", *parts[:: b.draw.one_of(1, -1)], axis=axis)


def pad(b: Builder, x: Tensor) -> Tensor:
    axes = some_axes(b, x)[:2]
    mode = b.draw.one_of("constant", "constant", "edge", "reflect", "wrap")
    pads = [b.draw.between(0, 3 if mode == "constant" else min(x.least(axis) - 1, 3)) for axis in axes * 2]
    return b.add("Pad", x, b.constant(pads), b.constant(b.draw.flag(), x.dtype), b.constant(axes), mode=mode)


def repeat(b: Builder, x: Tensor) -> Tensor:
    if b.draw.flag():
        return b.add("Tile", x, b.constant([b.draw.one_of(1, 1, 2, 3) for _ in x.dims]))
    return b.add("Expand", x, b.constant([2, *(b.draw.between(1, 5) if dim == 1 else 1 for dim in x.dims)]))


def positions(b: Builder, dims: Sequence[Dim], limit: int) -> Tensor:
    made = b.input(dims, b.draw.one_of(np.int32, np.int64), (-limit, limit))
    is_static = all(isinstance(dim, int) for dim in dims)
    return b.constant(made.values[0], made.dtype) if is_static and b.draw.flag() else made


def gather(b: Builder, x: Tensor) -> Tensor:
    axis = an_axis(b, x)
    if b.draw.flag():
        return b.add("GatherElements", x, positions(b, with_dim(x, axis, size(b)), x.least(axis)), axis=axis)
    return b.add("Gather", x, positions(b, b.draw.shape(0, 2), x.least(axis)), axis=axis)


def scatter(b: Builder, x: Tensor) -> Tensor:
    axis = an_axis(b, x)
    reduction = b.draw.one_of("none", "add", "max")
    dims = with_dim(x, axis, 1 if reduction == "none" else b.draw.between(1, 4))
    at = positions(b, dims, x.least(axis))
    return b.add("ScatterElements", x, at, b.operand(dims, x.dtype), axis=axis, reduction=reduction)


def along_axis(b: Builder, x: Tensor) -> Tensor:
    axis = an_axis(b, x)
    op = b.draw.one_of("CumSum", "TopK", "Trilu", "Compress")
    if op == "CumSum":
        return b.add(op, x, b.constant(axis), exclusive=b.draw.flag(), reverse=b.draw.flag())
    if op == "TopK":
        k = b.constant([b.draw.between(1, x.least(axis))])
        return b.draw.one_of(*b.add_many(op, [x, k], 2, axis=axis, largest=b.draw.flag()))
    if op == "Trilu":
        return b.add(op, x, b.constant(b.draw.between(-2, 2)), upper=b.draw.flag())
    kept = b.add(op, x, b.input([x.dims[axis]], np.bool_), axis=axis)
    return b.add("ReduceMax", kept, b.constant([axis]))


def resize(b: Builder, x: Tensor) -> Tensor:
    require(x.rank == 4)
    mode = b.draw.one_of("nearest", "linear") if x.dtype is np.float32 else "nearest"
    scales = b.constant([1, 1, *(b.draw.one_of(0.5, 1, 2, 2, 4) for _ in range(2))], np.float32)
    return b.add("Resize", x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric")


def window(b: Builder, x: Tensor) -> dict[str, list[int]]:
    require(3 <= x.rank <= 5)
    kernel = [b.draw.one_of(1, 2, 3, 3, 3, 4, 5, 7) for _ in x.dims[2:]]
    kernel = b.draw.one_of(kernel, kernel, [3] * len(kernel), [1] * len(kernel))
    pads = b.draw.one_of([k // 2 for k in kernel * 2], [b.draw.between(0, k - 1) for k in kernel * 2])
    strides = [b.draw.one_of(1, 1, 1, 2, 2, 3) for _ in kernel]
    dilations = [b.draw.one_of(1, 1, 1, 1, 2, 3) for _ in kernel]
    for axis, (k, dilation) in enumerate(zip(kernel, dilations, strict=True)):
        require(x.least(2 + axis) + sum(pads[axis :: len(kernel)]) > (k - 1) * dilation)
        require(x.least(2 + axis) >= dilation)  # Or a window could hold padding alone.
    return {"kernel_shape": kernel, "pads": pads, "strides": strides, "dilations": dilations}


def convolve(b: Builder, x: Tensor, weights: Weights | None = None) -> Tensor:
    attributes = window(b, x)
    channels = fixed(x, 1)
    group = b.draw.one_of(1, 1, channels, b.draw.one_of(*[n for n in SIZES if channels % n == 0]))
    features = size(b) if group == 1 else b.draw.one_of(1, 1, 1, 2, 3, 8)
    op = b.draw.one_of("Conv", "Conv", "Conv", "Conv", "ConvTranspose")
    dims = [features * group, channels // group] if op == "Conv" else [channels, features]
    dims += attributes["kernel_shape"]
    w = weights(dims) if weights else b.operand(dims, x.dtype)
    bias = b.weights([features * group], x.dtype) if b.draw.flag() else None
    return b.add(op, x, w, bias, group=group, **attributes)


def pool(b: Builder, x: Tensor) -> Tensor:
    op = b.draw.one_of(
        "MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"
    )
    attributes: dict[str, Any] = {**window(b, x), "ceil_mode": b.draw.one_of(0, 0, 1)}
    if op == "AveragePool":
        attributes["count_include_pad"] = b.draw.flag()
    return b.add(op, x) if op.startswith("Global") else b.add(op, x, **attributes)


def multiply(b: Builder, x: Tensor, weights: Weights | None = None) -> Tensor:
    require(x.rank)
    make = weights or (lambda dims: b.operand(dims, x.dtype))
    width = size(b)
    if x.rank == 2 and b.draw.flag():
        flip = b.draw.flag()
        w = make([x.dims[1 - flip], width][::-1])
        return b.add("Gemm", x, w, b.operand([width], x.dtype), transA=flip, transB=1)
    if x.rank > 1 and b.draw.between(0, 3) == 0:
        return b.add("MatMul", make([width, x.dims[-2]]), x)
    return b.add("MatMul", x, make([*b.draw.one_of([], [], x.dims[:-2]), x.dims[-1], width]))


def recur(b: Builder, x: Tensor) -> Tensor:
    require(x.rank == 3)
    op, gates = b.draw.one_of(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = b.draw.one_of("forward", "reverse", "bidirectional")
    hidden = b.draw.between(1, 9)
    shapes = [[1 + (direction == "bidirectional"), gates * hidden, n] for n in (fixed(x, 2), hidden)]
    w, r = (b.weights(shape, x.dtype, 0.25) for shape in shapes)
    return b.draw.one_of(*b.add_many(op, [x, w, r], 2, hidden_size=hidden, direction=direction))


def zero_point(b: Builder, dtype: Any) -> Tensor:
    limits = np.iinfo(dtype)
    return b.constant(
        b.draw.one_of(limits.min, limits.min + 128, b.draw.between(limits.min, limits.max)), dtype
    )


def quantize(b: Builder, x: Tensor) -> Tensor:
    require(x.dtype is np.float32)
    scale = max(float(np.abs(x.values[0]).max()), 0.01) / b.draw.generator.uniform(60, 300)
    return b.add(
        "QuantizeLinear", x, b.constant(scale, np.float32), zero_point(b, b.draw.one_of(np.int8, np.uint8))
    )


def dequantize(b: Builder, q: Tensor) -> Tensor:
    require(q.dtype in (np.int8, np.uint8))
    if q.node and q.node.op_type == "QuantizeLinear":
        return b.add("DequantizeLinear", q, *q.sources[1:])
    scale = b.constant(b.draw.generator.uniform(0.005, 0.05), np.float32)
    return b.add("DequantizeLinear", q, scale, zero_point(b, q.dtype))


def quantized_layer(b: Builder, q: Tensor) -> Tensor:
    def weights(dims: Sequence[Dim]) -> Tensor:
        shape = [dim for dim in dims if isinstance(dim, int)]
        require(shape == dims)
        values = b.random(shape, b.draw.one_of(np.int8, np.int8, np.int8, np.uint8))
        if b.draw.flag() or values.dtype == np.uint8 or len(shape) < 3:
            return dequantize(b, b.constant(values, values.dtype.type))
        if b.draw.flag():  # Dead channels.
            values[b.draw.generator.random(shape[0]) < 0.3] = 0
        scales = b.constant(b.draw.generator.uniform(0.002, 0.02, shape[0]), np.float32)
        return b.add("DequantizeLinear", b.constant(values, np.int8), scales, axis=0)

    x = dequantize(b, q)
    kind = b.draw.between(0, 9)
    if kind < 6:
        y = (convolve if x.rank > 2 and kind < 5 else multiply)(b, x, weights)
    elif kind < 8:
        y = b.draw.one_of(pool, pool, pad, transpose, take_slice, reshape)(b, x)
    elif kind < 9:
        other = dequantize(b, b.operand(broadcast_dims(b, x), q.dtype))
        y = b.add(b.draw.one_of("Add", "Add", "Sub", "Mul"), x, other)
    else:
        y = b.add(b.draw.one_of("Sigmoid", "Softmax", "HardSwish"), x)
    return quantize(b, b.add("Relu", y) if b.draw.flag() else y)


def alike(b: Builder, x: Tensor) -> Tensor:
    """Something of the shape and type of `x`. No norm: a loop's later trips could make it ill-conditioned."""
    rules = [unary, binary, binary, where, softmax, scatter, transpose, multiply, branch]
    for _ in range(b.draw.between(0, 4)):
        with suppress(Rejected):
            y = b.draw.one_of(*rules)(b, x)
            x = y if (y.dims, y.dtype) == (x.dims, x.dtype) else x
    return x


def region(
    b: Builder, parameters: Sequence[Tensor], results: Sequence[Tensor]
) -> tuple[onnx.GraphProto, list[Tensor]]:
    """The subgraph, and what it captures."""
    results = [b.add("Identity", result) for result in results]
    tensors = ancestry(results, lambda t: t in b.pool)
    captures = [t for t in tensors if t in b.pool or not (t.node or t.is_constant or t in parameters)]
    inner = [t for t in tensors if t not in captures]
    graph = make_graph(parameters, inner, [t.name for t in results])
    return graph, captures


def branch(b: Builder, x: Tensor) -> Tensor:
    outer = b.pool
    b.pool = [*outer, x]
    try:
        (first, used), (second, more) = (region(b, [], [alike(b, x)]) for _ in range(2))
    finally:
        b.pool = outer
    condition = b.operand([], np.bool_)
    return b.add_many("If", [condition], 1, [*used, *more], then_branch=first, else_branch=second)[0]


def loop(b: Builder, x: Tensor) -> Tensor:
    """Carries two tensors, which may change places, and stacks a third."""
    initial = [b.constant(b.draw.between(1, 4)), b.constant(True, np.bool_), x, b.operand(x.dims, x.dtype)]
    parameters = [Tensor(next(b.names), t.values, unit=t.unit) for t in initial]
    _, going, first, second = parameters
    results = [alike(b, t) for t in (b.draw.one_of(first, second), b.draw.one_of(first, second), first)]
    body, captures = region(b, parameters, [going, *results])
    *others, result = b.add_many("Loop", initial, 3, captures, body=body)[:: b.draw.one_of(1, -1)]
    b.pool += others[: b.draw.between(0, 2)]
    return result


RULES: list[Rule] = [unary, binary, convolve] * 5 + [reduce, pool, multiply, transpose, reshape, concat] * 2
RULES += [where, cast, cast, normalize, take_slice, split, pad, repeat, gather, scatter, along_axis, resize]
RULES += [softmax, recur, quantize, dequantize, quantized_layer, quantized_layer, branch, loop]


def layer(b: Builder, x: Tensor) -> Tensor:
    """A convolution with constant weights, and perhaps an activation."""
    y = convolve(b, x, lambda dims: b.weights([dim for dim in dims if isinstance(dim, int)], x.dtype, 0.25))
    return b.add(b.draw.one_of("Relu", "Relu", "HardSwish"), y) if b.draw.flag() else y


def dense(b: Builder, x: Tensor, width: int) -> Tensor:
    """A product along the last axis whose results are about as large as `x`."""
    depth = fixed(x, -1)
    y = b.add("MatMul", x, b.weights([depth, width], x.dtype, 0.5 ** (depth.bit_length() // 2)))
    return b.add("Add", y, b.weights([width], x.dtype, 0.25)) if b.draw.flag() else y


def grow(b: Builder, start: Callable[[], Tensor], rules: Sequence[Rule], count: int) -> list[Tensor]:
    """Returns the outputs: all that nothing reads, and some of the rest."""
    made = 0
    for _ in range(MOST_PROPOSALS):
        if made == count:
            break
        with suppress(Rejected):
            if not b.pool or b.draw.between(0, 29) == 0:
                b.pool.append(start())
            x = b.draw.one_of(*b.pool, *b.pool[-1:] * 2 * len(b.pool))
            b.pool.append((quantized_layer if x.requantized else b.draw.one_of(*rules))(b, x))
            made += 1
    require(made)
    read = {source for t in ancestry(b.pool) for source in t.sources}
    return [t for t in b.pool if t.node and (t not in read or b.draw.between(0, 7) == 0)]
