"""Convolutions, pools, norms and resizing with random attributes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from tests.operators.oracle import Case, Const, Draw, check, ints


def any_axis_but_channels(draw: Draw, rank: int) -> list[tuple[int, int]]:
    return draw.one_of([], [(0, 0)], [(0, rank - 1)])


def window(draw: Draw, rank: int) -> dict[str, Any]:
    kernel = draw.several(rank, 1, 3)
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": draw.several(rank, 1, 3)}
    if draw.flag():
        pads = [draw.between(0, size - 1) for size in kernel + kernel]
        return attributes | {"pads": pads, "dilations": draw.several(rank, 1, 2)}
    return attributes | {"auto_pad": draw.one_of("VALID", "SAME_UPPER", "SAME_LOWER")}


def conv(draw: Draw) -> Case:
    rank, groups, inputs, outputs = draw.several(4, 1, 3)
    attributes: dict[str, Any] = window(draw, rank) | {"group": groups}
    x = draw.tensor([draw.between(1, 2), groups * inputs, *draw.several(rank, 5, 7)])
    w = draw.tensor([groups * outputs, inputs, *attributes["kernel_shape"]])
    bias = draw.one_of(None, draw.tensor([groups * outputs]))
    return Case("Conv", 11, [x, w, bias], attributes, varying=any_axis_but_channels(draw, rank + 2))


def conv_transpose(draw: Draw) -> Case:
    rank, groups, inputs, outputs = draw.several(4, 1, 3)
    attributes: dict[str, Any] = window(draw, rank) | {"group": groups}
    kernel, strides = attributes["kernel_shape"], attributes["strides"]
    x = draw.tensor([draw.between(1, 2), groups * inputs, *draw.several(rank, 3, 5)])
    varying = any_axis_but_channels(draw, rank + 2)
    if "pads" in attributes:
        attributes["output_padding"] = [draw.between(0, stride - 1) for stride in strides]
    elif attributes["auto_pad"] != "VALID":
        # ONNX Runtime does not grow the output to input * stride, as the specification asks.
        attributes["strides"] = np.minimum(kernel, strides).tolist()
    else:
        full = (np.array(x.shape[2:]) - 1) * strides + kernel
        attributes |= {"auto_pad": "NOTSET", "output_shape": (full - draw.several(rank, 0, 2)).tolist()}
        varying = []
    w = draw.tensor([groups * inputs, outputs, *kernel])
    bias = draw.one_of(None, draw.tensor([groups * outputs]))
    return Case("ConvTranspose", 11, [x, w, bias], attributes, varying=varying)


def pool(draw: Draw) -> Case:
    rank = draw.between(1, 3)
    attributes = window(draw, rank)
    if "pads" in attributes:
        attributes["ceil_mode"] = draw.flag()
    else:
        # ONNX Runtime lets the automatic pads become negative.
        attributes["strides"] = np.minimum(attributes["kernel_shape"], attributes["strides"]).tolist()
    op, name, value = draw.one_of(
        ("MaxPool", "storage_order", draw.flag()),
        ("AveragePool", "count_include_pad", draw.flag()),
        ("LpPool", "p", draw.between(1, 3)),
    )
    x = draw.tensor([2, 2, *draw.several(rank, 5, 8)])
    outputs = 2 if op == "MaxPool" else 1
    return Case(op, 19, [x], attributes | {name: value}, outputs, any_axis_but_channels(draw, rank + 2))


def gemm(draw: Draw) -> Case:
    m, n, k = draw.several(3, 1, 5)
    attributes = {"transA": draw.flag(), "transB": draw.flag()}
    a = draw.tensor([k, m] if attributes["transA"] else [m, k])
    b = draw.tensor([n, k] if attributes["transB"] else [k, n])
    c = draw.one_of(None, *(draw.tensor(shape) for shape in ([], [n], [m, 1], [1, n], [m, n])))
    factors = {"alpha": draw.one_of(1.0, -0.5), "beta": draw.one_of(1.0, 0.0, 2.5)}
    return Case("Gemm", 13, [a, b, c], attributes | factors)


def matmul(draw: Draw) -> Case:
    m, n, k = draw.several(3, 1, 4)
    dtype = draw.one_of(np.float32, np.float64, np.int32, np.int64)
    a = draw.tensor(draw.one_of([k], [m, k], [3, m, k], [2, 1, m, k]), dtype)
    b = draw.tensor(draw.one_of([k], [k, n], [3, k, n], [1, 3, k, n]), dtype)
    return Case("MatMul", 13, [a, b], varying=draw.one_of([], [(0, a.ndim - 1), (1, max(b.ndim - 2, 0))]))


def softmax(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(2))
    op = draw.one_of("Softmax", "LogSoftmax", "Hardmax")
    return Case(op, draw.one_of(11, 13), [x], {"axis": draw.axes(x.ndim, 1)[0]}, varying=[(0, 1)])


def channel_norm(draw: Draw) -> Case:
    x = draw.tensor([2, 6, *draw.shape(1, 3)])
    scale, bias, mean, variance = (draw.tensor([6]) for _ in range(4))
    statistics = [x, scale, bias, mean, abs(variance)]
    return draw.one_of(
        Case("BatchNormalization", draw.one_of(7, 9, 15), statistics, {"epsilon": 0.01}, varying=[(0, 2)]),
        Case("BatchNormalization", 15, statistics, {"training_mode": 1, "momentum": 0.7}, 3, [(0, 0)]),
        Case("InstanceNormalization", 6, [x, scale, bias], {"epsilon": 0.01}, varying=[(0, 2)]),
        Case(
            "GroupNormalization", 21, [x, scale, bias], {"num_groups": draw.one_of(1, 2, 3), "epsilon": 0.1}
        ),
        Case(
            "LRN", 13, [draw.tensor([2, 6, 2, 3])], {"size": 3, "alpha": 0.5, "beta": draw.one_of(0.75, 0.4)}
        ),
    )


def axis_norm(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(2))
    axis = draw.axes(x.ndim, 1)[0]
    scale, bias = draw.tensor(x.shape[axis:]), draw.one_of(None, draw.tensor(x.shape[axis:]))
    return draw.one_of(
        Case("LayerNormalization", 17, [x, scale, bias], {"axis": axis, "epsilon": 0.01}, 3),
        Case("RMSNormalization", 23, [x, scale], {"axis": axis}),
        Case("LpNormalization", 1, [x], {"axis": axis, "p": draw.between(1, 2)}, varying=[(0, 0)]),
    )


def resize(draw: Draw) -> Case:
    x = draw.tensor([1, 2, *draw.several(2, 4, 7)])
    mode = draw.one_of("nearest", "linear", "cubic")
    coordinates = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    attributes: dict[str, Any] = {"mode": mode}
    if mode == "nearest":
        attributes["nearest_mode"] = draw.one_of("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode == "cubic":
        attributes |= {"exclude_outside": draw.flag(), "cubic_coeff_a": draw.one_of(-0.5, -0.75)}
    if draw.flag():
        scales = np.array([1, 1, *(draw.one_of(0.5, 0.7, 1.5, 2, 3) for _ in range(2))], np.float32)
        operands = [x, None, Const(scales)]
    else:
        operands = [x, None, None, ints([1, 2, *draw.several(2, 2, 12)])]
    attributes["coordinate_transformation_mode"] = draw.one_of(*coordinates)
    return Case("Resize", 19, operands, attributes, varying=draw.one_of([], [(0, 3)]))


def old_resize(draw: Draw) -> Case:
    x = draw.tensor([1, 2, *draw.several(2, 3, 6)])
    scales = np.array([1, 1, draw.one_of(1, 2, 2.5), draw.one_of(1.5, 3)], np.float32)
    attributes = {"mode": draw.one_of("nearest", "linear")}
    return draw.one_of(
        Case("Upsample", 7, [x], attributes | {"scales": scales.tolist()}),
        Case("Upsample", 9, [x, Const(scales)], attributes, varying=[(0, 2)]),
        Case("Resize", 10, [x, Const(scales)], attributes),
        Case("Resize", 10, [x, Const(1 / scales)], attributes),
    )


@pytest.mark.parametrize(
    "make", [conv, conv_transpose, pool, gemm, matmul, softmax, channel_norm, axis_norm, resize, old_resize]
)
def test_agrees_with_onnx_runtime(make: Callable[[Draw], Case]) -> None:
    check(make, tolerance="case")
