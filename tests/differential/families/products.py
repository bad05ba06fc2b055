"""Products whose weights alone are stored as integers: dynamic quantisation, and MatMulNBits."""

import numpy as np

from tests.differential.builder import Builder, Dim, Tensor, code_of
from tests.differential.rules import size, unary, window
from tests.operators.oracle import Array


def rows(b: Builder) -> list[Dim]:
    """One or two rows take another kernel than more do, and a bounded number takes both."""
    count = b.draw.one_of(1, 2, b.draw.between(3, 20), b.run_time_size(1, 4), b.run_time_size(1, 20))
    return b.draw.one_of([count], [1, count], [2, count])


def scales(b: Builder, shape: list[int]) -> Tensor:
    return b.constant(b.draw.generator.uniform(0.002, 0.02, shape), np.float32)


def byte_weights(b: Builder, shape: list[int]) -> tuple[Tensor, Tensor]:
    """With their zero point. Without VNNI, ONNX Runtime saturates on signed weights of more than 7 bits."""
    if b.draw.flag():
        return b.constant(b.draw.generator.integers(-64, 64, shape), np.int8), b.constant(0, np.int8)
    return b.weights(shape, np.uint8), b.constant(b.draw.one_of(128, b.draw.between(0, 255)), np.uint8)


def epilogue(b: Builder, y: Tensor) -> Tensor:
    if b.draw.flag():
        y = b.add("Add", y, b.operand(y.dims[-1:], np.float32))
    return unary(b, y) if b.draw.between(0, 2) == 0 else y


def dynamic_graph(b: Builder) -> list[Tensor]:
    depth, width = size(b), size(b)
    op = b.draw.one_of("MatMulInteger", "MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul")
    attributes = {}
    if op == "ConvInteger":
        x = b.input([1, depth, *b.draw.several(b.draw.between(1, 2), 3, 9)], np.float32)
        attributes = window(b, x)
        w, w_zero = byte_weights(b, [width, depth, *attributes["kernel_shape"]])
        w_scale = scales(b, [])
    else:
        x = b.input([*rows(b), depth], np.float32)
        w, w_zero = byte_weights(b, [depth, width])
        w_scale = scales(b, b.draw.one_of([], [width]))
    if op == "DynamicQuantizeMatMul":
        return [epilogue(b, b.add(op, x, w, scales(b, []), w_zero, domain="com.microsoft"))]
    q, scale, zero = b.add_many("DynamicQuantizeLinear", [x], 3)
    sums = b.add("Cast", b.add(op, q, w, zero, w_zero, **attributes), to=code_of(np.float32))
    # The shadows of a scale get errors as if it were as large as 1, and the sums would magnify those.
    scale.values = scale.values[: b.sets] * (len(scale.values) // b.sets)
    (both,) = b.evaluate("Mul", [scale, w_scale], 1, (), {})
    both.tolerance = scale.tolerance
    return [epilogue(b, b.add("Mul", sums, both))]


def whole_steps(b: Builder, value: Array, block: int) -> Array:
    """Each block peaks at 127 steps, so that accuracy level 4 rounds nothing."""
    steps = np.clip(np.round(value * 32), -127, 127)
    steps[..., ::block] = 127 * b.draw.one_of(1, -1)
    halvings = b.draw.generator.integers(5, 8, (*value.shape[:-1], value.shape[-1] // block + 1))
    return np.asarray(steps / 2.0 ** halvings.repeat(block, -1)[..., : value.shape[-1]], np.float32)


def narrow_graph(b: Builder) -> list[Tensor]:
    bits, block = b.draw.one_of(2, 4, 4, 4, 8), b.draw.one_of(16, 32, 32, 64, 128)
    blocks, width = b.draw.between(1, 4), size(b)
    depth = blocks * block - b.draw.one_of(0, 0, b.draw.between(1, block - 1))
    level = b.draw.one_of(0, 4)
    x = b.input([*rows(b), depth], np.float32)
    if level == 4:
        x = b.input_of([whole_steps(b, value, block) for value in x.values[: b.sets]])
    codes = b.weights([width, blocks, block * bits // 8], np.uint8)
    zeros = b.weights([width, -(-blocks * bits // 8)], np.uint8) if b.draw.flag() else None
    attributes = {"K": depth, "N": width, "bits": bits, "block_size": block, "accuracy_level": level}
    y = b.add(
        "MatMulNBits", x, codes, scales(b, [width, blocks]), zeros, domain="com.microsoft", **attributes
    )
    return [epilogue(b, y)]
