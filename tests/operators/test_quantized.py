"""Quantised operators. Scales are powers of two, so that every order of the arithmetic is exact."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.operators.oracle import Array, Case, Const, Draw, check

MICROSOFT = "com.microsoft"
Inputs = list[Array | Const | None]


def small(draw: Draw, shape: list[int], dtype: Any) -> Array:
    """Too small to saturate ONNX Runtime's 16-bit sums."""
    return np.asarray(draw.generator.integers(max(np.iinfo(dtype).min, -50), 51, shape), dtype)


def scale(draw: Draw, shape: list[int] | None = None) -> Const:
    return Const(np.asarray(2.0 ** draw.generator.integers(-5, -2, shape or []), np.float32))


def zero(draw: Draw, dtype: Any) -> Const:
    return Const(small(draw, [], dtype))


def operand(draw: Draw, shape: list[int], dtype: Any) -> Inputs:
    return [small(draw, shape, dtype), scale(draw), zero(draw, dtype)]


def result(draw: Draw, dtype: Any) -> Inputs:
    """With a scale that leaves no ties."""
    return [Const(np.array(0.1 + draw.generator.random() / 10, np.float32)), zero(draw, dtype)]


def byte_type(draw: Draw) -> Any:
    return draw.one_of(np.int8, np.uint8)


def linear_scaling(draw: Draw, shape: list[int], dtype: Any) -> tuple[Inputs, dict[str, int]]:
    (axis,) = draw.axes(len(shape), 1)
    block = draw.one_of(0, 2, 3)
    blocked = list(shape)
    blocked[axis] = -(-shape[axis] // max(block, 1))
    own = blocked if block else draw.one_of([], [shape[axis]])
    return [scale(draw, own), Const(small(draw, own, dtype))], {"axis": axis, "block_size": block}


def quantize(draw: Draw) -> Case:
    shape = draw.several(3, 4, 6)
    scaling, attributes = linear_scaling(draw, shape, draw.one_of(np.int8, np.uint8, np.int16))
    return Case("QuantizeLinear", 21, [draw.tensor(shape) * 4, *scaling], attributes)


def dequantize(draw: Draw) -> Case:
    shape, dtype = draw.several(3, 4, 6), draw.one_of(np.int8, np.uint8, np.uint16)
    scaling, attributes = linear_scaling(draw, shape, dtype)
    return Case("DequantizeLinear", 21, [small(draw, shape, dtype), *scaling], attributes)


def quantize_dynamically(draw: Draw) -> Case:
    x = draw.tensor(draw.shape()) * draw.one_of(0, 1, 1) + draw.one_of(0, 5, -5)
    return Case("DynamicQuantizeLinear", 11, [x], outputs=3)


def conv(draw: Draw) -> Case:
    rank, group, dtype = draw.between(1, 2), draw.between(1, 3), byte_type(draw)
    depth, maps = draw.between(1, 3), group * draw.between(1, 3)
    x = operand(draw, [2, depth * group, *draw.several(rank, 5, 8)], dtype)
    w = Const(small(draw, [maps, depth, *draw.several(rank, 1, 3)], dtype))
    attributes = {"group": group, "pads": draw.several(2 * rank, 0, 2), "strides": draw.several(rank, 1, 2)}
    if draw.flag():
        return Case("ConvInteger", 10, [x[0], w, x[2], zero(draw, dtype)], attributes)
    weights = [w, scale(draw, draw.one_of([], [maps])), zero(draw, dtype)]
    bias = draw.one_of(None, Const(small(draw, [maps], np.int32)))
    return Case("QLinearConv", 10, [*x, *weights, *result(draw, dtype), bias], attributes)


def matmul(draw: Draw) -> Case:
    rows, depth, columns = draw.several(3, 1, 6)
    batch, own = draw.one_of([], [2]), draw.one_of([], [columns])
    x = draw.tensor([*batch, rows, depth])
    a, a_scale, a_zero = operand(draw, [*batch, rows, depth], np.uint8)
    dtype = byte_type(draw)
    b, b_zero = Const(small(draw, [depth, columns], dtype)), Const(small(draw, own, dtype))
    b_scale, bias = scale(draw, own), draw.one_of(None, draw.tensor([columns]))
    return draw.one_of(
        Case("MatMulInteger", 10, [a, b, a_zero, b_zero]),
        Case("QLinearMatMul", 10, [a, a_scale, a_zero, b, b_scale, b_zero, *result(draw, np.uint8)]),
        Case("DynamicQuantizeMatMul", 1, [x, b, b_scale, b_zero, bias], domain=MICROSOFT),
        Case("MatMulIntegerToFloat", 1, [a, b, a_scale, b_scale, a_zero, b_zero, bias], domain=MICROSOFT),
    )


def gemm(draw: Draw) -> Case:
    rows, depth, columns = draw.several(3, 1, 6)
    attributes = {"transA": draw.flag(), "transB": draw.flag(), "alpha": draw.one_of(1.0, 0.5)}
    dtype, own = byte_type(draw), draw.one_of([], [columns])
    a = operand(draw, [depth, rows] if attributes["transA"] else [rows, depth], dtype)
    b = Const(small(draw, [columns, depth] if attributes["transB"] else [depth, columns], dtype))
    bias = draw.one_of(None, Const(small(draw, [columns], np.int32)))
    inputs = [*a, b, scale(draw, own), Const(small(draw, own, dtype)), bias]
    return Case("QGemm", 1, inputs + result(draw, dtype)[: draw.between(0, 2)], attributes, domain=MICROSOFT)


def qlinear(draw: Draw) -> Case:
    dtype, shape = byte_type(draw), draw.several(4, 3, 5)
    a, b, y = operand(draw, shape, dtype), operand(draw, shape, dtype), result(draw, dtype)
    layout = {"channels_last": draw.flag()}
    pool = {"kernel_shape": [2, 3], "pads": draw.several(4, 0, 1), "count_include_pad": draw.flag()}
    shares = [Const(np.array(1 / 256, np.float32)), Const(np.array(np.iinfo(dtype).min, dtype))]
    forms: list[tuple[str, Inputs, dict[str, Any]]] = [
        ("QLinearAdd", [*a, *operand(draw, shape[2:], dtype), *y], {}),
        ("QLinearMul", [*a, *b, *y], {}),
        ("QLinearConcat", [*y, *a, *b], {"axis": draw.between(-4, 3)}),
        ("QLinearWhere", [draw.tensor(shape, np.bool_), *a, *b, *y], {}),
        ("QLinearLeakyRelu", [*a, *y], {"alpha": 0.25}),
        ("QLinearSigmoid", [*a, *y], {}),
        ("QLinearSoftmax", [*a, *shares], {"axis": draw.between(1, 3), "opset": draw.one_of(11, 13)}),
        ("QLinearGlobalAveragePool", [*a, *y], layout),
        ("QLinearAveragePool", [*a, *y], layout | pool),
        ("NhwcMaxPool", a[:1], {"kernel_shape": [2, 3]}),
    ]
    op, inputs, attributes = draw.one_of(*forms)
    return Case(op, 1, inputs, attributes, domain=MICROSOFT)


def packed(draw: Draw, shape: list[int]) -> Const:
    return Const(np.asarray(draw.generator.integers(0, 256, shape), np.uint8))


def matmul_n_bits(draw: Draw) -> Case:
    depth, columns, bits = draw.between(1, 50), draw.between(1, 5), draw.one_of(4, 8)
    blocks = -(-depth // 16)
    inputs: list[Any] = [
        draw.tensor([2, 3, depth]),
        packed(draw, [columns, blocks, 2 * bits]),
        scale(draw, [columns, blocks]),
        draw.one_of(None, packed(draw, [columns, -(-blocks * bits // 8)])),
        None,
        draw.one_of(None, draw.tensor([columns])),
    ]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": 16}
    return Case("MatMulNBits", 1, inputs, attributes, domain=MICROSOFT)


def gather_blocks(draw: Draw) -> Case:
    bits = draw.one_of(4, 8)
    zeros = draw.one_of(None, packed(draw, [9, bits // 4]))
    inputs: list[Any] = [
        packed(draw, [9, 4 * bits]),
        draw.tensor([2, 3], np.int64) % 9,
        scale(draw, [9, 2]),
        zeros,
    ]
    return Case("GatherBlockQuantized", 1, inputs, {"bits": bits, "block_size": 16}, domain=MICROSOFT)


def gather_narrow_blocks(draw: Draw) -> Case:
    """Some of the indices are out of range."""
    name = draw.one_of("INT4", "UINT4", "FLOAT8E4M3FN", "FLOAT8E5M2FNUZ", "FLOAT4E2M1")
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    is_float, axis = name.startswith("FLOAT"), draw.flag()
    block = draw.one_of(0, 16) if is_float else 16
    blocks = [draw.one_of(1, 20) if is_float else 20] * 2
    blocks[axis] = 2 if block else 1
    inputs: list[Any] = [
        Const((draw.tensor([20, 20]) * 2).astype(np.float32 if is_float else np.int8).astype(dtype)),
        draw.tensor([2, 3], draw.one_of(np.int32, np.int64)) * 3,
        Const(draw.tensor(blocks, draw.one_of(np.float16, np.float32))),
        None if is_float else draw.one_of(None, Const(draw.tensor(blocks, np.int8).astype(dtype))),
    ]
    attributes = {"block_size": block, "quantize_axis": axis, "gather_axis": draw.between(-2, 1)}
    return Case("GatherBlockQuantized", 1, inputs, attributes, domain=MICROSOFT)


def omitted_projection(draw: Draw) -> Case:
    bias = draw.one_of(None, draw.tensor([3]))
    inputs: list[Any] = [draw.tensor([2, 16]), packed(draw, [0, 1, 8]), scale(draw, [0]), None, None, bias]
    return Case("MatMulNBits", 1, inputs, {"K": 16, "N": 3, "block_size": 16}, domain=MICROSOFT)


def overhanging_pool(draw: Draw) -> Case:
    dtype = byte_type(draw)
    inputs = [*operand(draw, [1, 4, 6, 4], dtype), *result(draw, dtype)]
    attributes = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
    attributes |= {"count_include_pad": draw.flag(), "channels_last": draw.flag()}
    return Case("QLinearAveragePool", 1, inputs, attributes, domain=MICROSOFT)


def attention(draw: Draw) -> Case:
    x, x_scale, x_zero = operand(draw, [2, 5, 8], np.uint8)
    w, w_scale = Const(small(draw, [8, 24], np.int8)), Const(np.array(2**-8, np.float32))
    lengths = draw.one_of(None, np.array([5, 3], np.int32))
    inputs: Inputs = [x, w, draw.tensor([24]), x_scale, w_scale, lengths, x_zero, zero(draw, np.int8)]
    return Case("QAttention", 1, inputs, {"num_heads": 2, "unidirectional": draw.flag()}, domain=MICROSOFT)


def lstm(draw: Draw) -> Case:
    direction = draw.one_of("forward", "reverse", "bidirectional")
    count = 1 + (direction == "bidirectional")
    own = draw.one_of([count], [count, 16])
    w, r = (Const(small(draw, [count, depth, 16], np.int8)) for depth in (3, 4))
    scaling = [scale(draw, own), Const(np.zeros(own, np.int8))]
    inputs: Inputs = [draw.tensor([5, 1, 3]), w, r, draw.tensor([count, 32]), *[None] * 4, *scaling, *scaling]
    attributes = {"hidden_size": 4, "direction": direction}
    return Case("DynamicQuantizeLSTM", 1, inputs, attributes, outputs=3, domain=MICROSOFT)


@pytest.mark.parametrize(
    "make", [quantize, dequantize, quantize_dynamically, conv, matmul, gemm, qlinear, overhanging_pool]
)
def test_integer_operators(make: Callable[[Draw], Case]) -> None:
    check(make, 50)


@pytest.mark.parametrize(
    "make", [matmul_n_bits, omitted_projection, gather_blocks, gather_narrow_blocks, attention, lstm]
)
def test_quantized_weights(make: Callable[[Draw], Case]) -> None:
    check(make, 16)
