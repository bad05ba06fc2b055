"""Models in QDQ form, and float models for --quantize."""

import numpy as np

from tests.differential import rules
from tests.differential.builder import Builder, Tensor
from tests.differential.families.transformers import attention_graph, feed_forward, norm
from tests.differential.rules import Rule, dense, dequantize, grow, new_input, quantize, quantized_layer, size

ISLAND_RULES: list[Rule] = [rules.pad, rules.where, rules.concat, rules.reshape] * 2
ISLAND_RULES += [rules.transpose, rules.take_slice, rules.repeat, rules.gather, rules.along_axis]
ISLAND_RULES += [rules.unary, rules.binary, rules.reduce, rules.softmax, rules.convolve, rules.pool]
ISLAND_RULES += [rules.multiply, rules.resize]


def quantized_graph(b: Builder) -> list[Tensor]:
    """Integer layers, one after another."""
    dtype, rank = b.draw.one_of(np.int8, np.uint8), b.draw.one_of(2, 3, 4, 4, 4)
    return grow(b, lambda: new_input(b, dtype, rank), [quantized_layer], b.draw.between(1, 4))


def island(b: Builder, q: Tensor) -> Tensor:
    x = dequantize(b, q)
    for _ in range(b.draw.between(2, 4)):
        x = b.draw.one_of(*ISLAND_RULES)(b, x)
    return quantize(b, x)


def island_graph(b: Builder) -> list[Tensor]:
    """Several float operators between a Dequantize and a Quantize, which the passes try to make integer."""
    dtype, rank = b.draw.one_of(np.int8, np.uint8), b.draw.one_of(1, 2, 3, 4, 4)
    return grow(b, lambda: new_input(b, dtype, rank), [island], 1)


def activation(b: Builder, x: Tensor) -> Tensor:
    return b.add(b.draw.one_of("Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSwish", "Gelu", "Abs"), x)


def arithmetic(b: Builder, x: Tensor) -> Tensor:
    return b.add(b.draw.one_of("Add", "Add", "Mul"), x, b.operand(rules.broadcast_dims(b, x), x.dtype))


def calibrated_graph(b: Builder) -> list[Tensor]:
    """Float layers of fixed sizes, all of which --quantize promises to make integer."""
    if b.draw.between(0, 7) == 0:
        return attention_graph(b, b.draw.between(2, 12))
    layers: list[Rule] = [activation, arithmetic, rules.concat, rules.transpose, rules.pad]
    if b.draw.flag():
        shape = [1, b.draw.one_of(1, 3, 4, 8), *b.draw.several(b.draw.between(1, 2), 4, 12)]
        layers += [*[rules.layer] * 6, rules.pool, rules.pool, rules.resize]
    else:
        shape = [b.draw.between(1, 9), b.draw.one_of(8, 12, 17, 32)]
        layers += [*[lambda b, x: dense(b, x, size(b))] * 4, norm, feed_forward, rules.softmax]
    return grow(b, lambda: b.input(shape, np.float32), layers, b.draw.between(1, 4))
