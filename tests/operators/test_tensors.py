"""Arithmetic, movement, indexing and reductions with random operands."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import pytest

from tests.operators.oracle import Array, Case, Const, Draw, check, check_models, ints


def any_tensor(draw: Draw, least_rank: int = 1) -> Array:
    return draw.tensor(draw.shape(least_rank), draw.one_of(np.float32, np.int32, np.int64))


def stored_or_fed(draw: Draw, values: Any) -> Array | Const:
    return ints(values) if draw.flag() else np.array(values, np.int64)


def maybe_varying(draw: Draw, x: Array) -> list[tuple[int, int]]:
    return draw.one_of([], [(0, draw.between(0, x.ndim - 1))])


def binary(draw: Draw) -> Case:
    a = any_tensor(draw)
    b = draw.tensor([draw.one_of(1, dim) for dim in a.shape[draw.between(0, a.ndim) :]], a.dtype)
    a, b = (np.where(x == 0, x.dtype.type(3), x) for x in draw.one_of((a, b), (b, a)))
    op = draw.one_of("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less", "GreaterOrEqual", "Equal")
    return Case(op, 16, [a, b], {"fmod": int(a.dtype == np.float32 or draw.flag())} if op == "Mod" else {})


def power(draw: Draw) -> Case:
    exponent = np.array(draw.one_of(-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4, 2.5), np.float32)
    return Case("Pow", 15, [draw.tensor(draw.shape()), Const(exponent) if draw.flag() else exponent])


def unary_at_extremes(draw: Draw) -> Case:
    x = np.array([-np.inf, -200, -20, -1e-4, 0, 1e-4, 0.5, 1.5, 20, 200, np.inf], np.float32)
    op = draw.one_of("Elu", "Selu", "Celu", "Softplus", "Sigmoid", "HardSigmoid", "Sign", "Round", "IsInf")
    return Case(op, 20, [x])


def reduction(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    kind = draw.one_of("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    axes = draw.axes(x.ndim, draw.between(1, x.ndim))
    attributes = {"keepdims": draw.flag()}
    varying = maybe_varying(draw, x)
    return draw.one_of(
        Case(f"Reduce{kind}", 11, [x], attributes | {"axes": axes}, varying=varying),
        Case(f"Reduce{kind}", 18, [x, draw.one_of(None, ints(axes))], attributes, varying=varying),
    )


def arg_extreme(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(), np.int32) // 4
    attributes = {"axis": draw.axes(x.ndim, 1)[0], "keepdims": draw.flag(), "select_last_index": draw.flag()}
    return Case(draw.one_of("ArgMax", "ArgMin"), 13, [x], attributes, varying=maybe_varying(draw, x))


def cumulative_sum(draw: Draw) -> Case:
    x = any_tensor(draw)
    axis = stored_or_fed(draw, draw.axes(x.ndim, 1)[0])
    attributes = {"exclusive": draw.flag(), "reverse": draw.flag()}
    return Case("CumSum", 14, [x, axis], attributes, varying=maybe_varying(draw, x))


def slices(draw: Draw) -> Case:
    x = any_tensor(draw)
    axes = draw.axes(x.ndim, draw.between(1, x.ndim))
    steps = [draw.one_of(1, 1, 2, -1, -3) for _ in axes]
    starts = draw.several(len(axes), -6, 6)
    ends = [draw.one_of(draw.between(-6, 6), (2**63 - 1) * (1 if step > 0 else -1)) for step in steps]
    operands = [
        stored_or_fed(draw, starts),
        stored_or_fed(draw, ends),
        ints(axes),
        stored_or_fed(draw, steps),
    ]
    return Case("Slice", 13, [x, *operands], varying=maybe_varying(draw, x))


def split(draw: Draw) -> Case:
    sizes = draw.several(3, 0, 3)
    return draw.one_of(
        Case("Split", 11, [draw.tensor([2, sum(sizes)])], {"axis": -1, "split": sizes}, 3),
        Case("Split", 13, [draw.tensor([sum(sizes), 2]), stored_or_fed(draw, sizes)], {}, 3),
        Case("Split", 18, [draw.tensor([draw.between(5, 9)])], {"num_outputs": 3}, 3, [(0, 0)]),
    )


def pad(draw: Draw) -> Case:
    x = draw.tensor(draw.several(draw.between(1, 3), 5, 6))
    mode = draw.one_of("constant", "reflect", "edge", "wrap")
    axes = draw.axes(x.ndim, draw.between(1, x.ndim))
    pads = draw.several(2 * len(axes), 0 if mode == "wrap" else -1, 2)
    fill = draw.one_of(None, draw.tensor([]))
    return Case("Pad", 19, [x, ints(pads), fill, ints(axes)], {"mode": mode}, varying=maybe_varying(draw, x))


def rearrangement(draw: Draw) -> Case:
    x = any_tensor(draw, 2)
    varying = maybe_varying(draw, x)
    image = draw.tensor([2, 8, 4, 2])
    return draw.one_of(
        Case("Reshape", 14, [x, ints(draw.one_of([-1], [0, -1], [-1, 0, 1]))], varying=varying),
        Case("Flatten", 13, [x], {"axis": draw.between(-x.ndim, x.ndim)}, varying=varying),
        Case("Unsqueeze", 13, [x, ints(draw.axes(x.ndim + 2, 2))], varying=varying),
        Case("Tile", 13, [x, ints(draw.several(x.ndim, 0, 2))], varying=varying),
        Case("Expand", 13, [x, ints([2] + [1] * x.ndim)], varying=varying),
        Case("Trilu", 14, [x, stored_or_fed(draw, draw.between(-3, 3))], {"upper": draw.flag()}, 1, varying),
        Case("DepthToSpace", 13, [image], {"blocksize": 2, "mode": draw.one_of("DCR", "CRD")}, 1, [(0, 2)]),
        Case("SpaceToDepth", 13, [image], {"blocksize": 2}, varying=[(0, 0)]),
    )


def gather(draw: Draw) -> Case:
    x = any_tensor(draw)
    axis = draw.axes(x.ndim, 1)[0]
    indices = draw.generator.integers(-x.shape[axis], x.shape[axis], draw.shape(0, 2))
    return Case("Gather", 13, [x, stored_or_fed(draw, indices)], {"axis": axis}, 1, maybe_varying(draw, x))


def evenly_spaced(draw: Draw) -> Case:
    x = draw.tensor([9, 9])
    grid = np.indices(draw.several(2, 1, 3))
    first, second = (np.tensordot(draw.several(2, -1, 1), grid, 1) + draw.one_of(4, -5) for _ in range(2))
    coordinates = ints(np.stack([first, second], -1))
    return draw.one_of(
        Case("Gather", 13, [x, ints(first)], {"axis": draw.flag()}, varying=maybe_varying(draw, x)),
        Case("GatherElements", 13, [x, ints(first)], {"axis": draw.flag()}),
        Case("GatherND", 13, [x, coordinates]),
        Case("ScatterND", 18, [x, coordinates, draw.tensor(first.shape)], {"reduction": "add"}),
    )


def by_elements(draw: Draw) -> Case:
    x = any_tensor(draw)
    axis = draw.axes(x.ndim, 1)[0]
    indices = draw.generator.integers(-x.shape[axis], x.shape[axis], [draw.between(1, n) for n in x.shape])
    operands = [x, stored_or_fed(draw, indices)]
    if draw.flag():
        return Case("GatherElements", 13, operands, {"axis": axis})
    attributes = {"axis": axis, "reduction": draw.one_of("add", "mul", "max", "min")}
    return Case("ScatterElements", 18, [*operands, draw.tensor(indices.shape, x.dtype)], attributes)


def by_coordinates(draw: Draw) -> Case:
    x = any_tensor(draw, 2)
    batch = draw.flag()
    extents = np.array(x.shape[batch : draw.between(batch + 1, x.ndim)])
    indices = draw.generator.integers(-extents, extents, [*x.shape[:batch], 3, len(extents)])
    operands = [x, stored_or_fed(draw, indices)]
    if batch or draw.flag():
        return Case("GatherND", 13, operands, {"batch_dims": batch})
    updates = draw.tensor([3, *x.shape[len(extents) :]], x.dtype)
    return Case("ScatterND", 18, [*operands, updates], {"reduction": draw.one_of("add", "max")})


def selection(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(), np.int32) // 8
    axis = draw.axes(x.ndim, 1)[0]
    condition = draw.tensor([draw.between(1, x.shape[axis])], np.bool_)
    return draw.one_of(
        Case("NonZero", 13, [x], varying=maybe_varying(draw, x)),
        Case("Compress", 11, [x, condition], draw.one_of({}, {"axis": axis}), varying=maybe_varying(draw, x)),
    )


@pytest.mark.parametrize(
    "make",
    [binary, power, unary_at_extremes, reduction, arg_extreme, cumulative_sum, slices, split, pad]
    + [rearrangement, gather, evenly_spaced, by_elements, by_coordinates, selection],
)
def test_agrees_with_onnx_runtime(make: Callable[[Draw], Case]) -> None:
    check(make)


def test_shape_arithmetic_follows_a_run_time_size() -> None:
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        shapes (float[2, N, 6] x) => (float[] heads, float[] positions, float[] mask, float[] halves)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] any = {-1},
         float first = {0}, float step = {1}, float[1] half = {0.5},
         float[1, 9] table = {1, 2, 3, 4, 5, 6, 7, 8, 9}>
        {
          shape = Shape(x)
          n = Gather(shape, one)
          split = Concat<axis = 0>(two, n, any, two)
          heads = Reshape(x, split)

          rows = Slice(table, zero, n, one)
          real = Cast<to = 1>(n)
          limit = Squeeze(real)
          counted = Range(first, limit, step)
          positions = Add(rows, counted)

          wanted = Concat<axis = 0>(n, any)
          open = Equal(wanted, any)
          full = Where(open, one, wanted)
          mask = Expand(positions, full)

          scaled = Mul(real, half)
          rounded = Ceil(scaled)
          count = Cast<to = 7>(rounded)
          halves = ConstantOfShape(count)
        }
    """)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    draw = Draw(0)
    check_models([(model, [{"x": draw.tensor([2, n, 6])} for n in (1, 4, 7)])])


def test_the_data_may_decide_a_length() -> None:
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        lengths (float[20] x) => (float[n] ramp)
        <float first = {0}, float step = {1}>
        {
          total = ReduceL1<keepdims = 0>(x)
          steps = Range(first, total, step)
          shape = Shape(steps)
          copies = Expand(total, shape)
          ramp = Div(steps, copies)
        }
    """)
    check_models([(model, [{"x": Draw(0).tensor([20]) * scale} for scale in (0, 1, 3)])])
