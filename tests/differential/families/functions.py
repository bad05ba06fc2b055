"""Float functions far from zero, and selects on float comparisons.

The runtime's functions choose between ranges with such selects. C compilers turn them into conditional moves
or into minima and maxima, most freely under -ffast-math, and some targets write them in inline assembly.
"""

import numpy as np

from tests.differential.builder import Builder, Tensor
from tests.differential.rules import COMPARISONS, binary, grow, size, softmax, unary, where

FUNCTIONS = ["Sigmoid", "Tanh", "Erf", "Elu", "Selu", "Celu", "Softplus", "Softsign", "Gelu", "Mish"]
FUNCTIONS += ["Sin", "Cos", "Atan", "Asinh", "HardSwish", "ThresholdedRelu", "Shrink", "Round", "Floor"]
# Near these, exp overflows or underflows, or a function saturates.
EDGES = [0, 1e-30, 1e-6, 0.5, 1, 2.5, 4, 9, 17, 44, 87, 88.5, 89, 104, 200]


def spread_input(b: Builder, shape: list[int], edges: list[float]) -> Tensor:
    generator = b.draw.generator
    values = []
    for _ in range(b.sets):
        ordinary = generator.standard_normal(shape) * b.draw.one_of(1, 5, 40)
        extreme = generator.choice(edges, shape) * generator.choice([-1, 1], shape)
        values.append(np.where(generator.random(shape) < 0.3, extreme, ordinary).astype(np.float32))
    return b.input_of(values)


def function(b: Builder, x: Tensor) -> Tensor:
    return b.add(b.draw.one_of(*FUNCTIONS), x)


def decay(b: Builder, x: Tensor) -> Tensor:
    return b.add("Exp", b.add("Min", x, b.constant(b.draw.one_of(0, 1, 3), x.dtype)))


def select(b: Builder, x: Tensor) -> Tensor:
    """The condition may look at NaNs and infinities, which do not reach the result."""
    shape = list(x.values[0].shape)
    unordered = spread_input(b, shape, [*EDGES, *[np.nan, np.inf] * 8])
    limit = b.constant(b.draw.one_of(*EDGES[2:]) * b.draw.one_of(1, -1), x.dtype)
    if b.draw.between(0, 4) == 0:
        condition = b.add(b.draw.one_of("IsNaN", "IsInf"), unordered)
    else:
        pair = b.draw.one_of([x, limit], [limit, x], [unordered, limit], [x, unordered])
        condition = b.add(b.draw.one_of(*COMPARISONS), *pair)
    if b.draw.between(0, 3) == 0:
        condition = b.add("Not", condition)
    other = b.draw.one_of(limit, b.constant(0, x.dtype), function(b, x))
    return b.add("Where", condition, *b.draw.one_of([x, other], [other, x]))


def function_graph(b: Builder) -> list[Tensor]:
    shape = b.draw.one_of([size(b)], [b.draw.between(1, 5), size(b)])
    rules = [function, function, function, decay, select, select, select, where, unary, binary, softmax]
    return grow(b, lambda: spread_input(b, shape, EDGES), rules, b.draw.between(1, 4))
