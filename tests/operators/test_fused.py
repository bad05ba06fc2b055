"""The float operators that ONNX Runtime's optimiser writes."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pytest

from tests.operators.oracle import Case, Draw, check

MICROSOFT = "com.microsoft"


def conv(draw: Draw) -> Case:
    name, parameters = draw.one_of(
        ("Relu", []), ("Tanh", []), ("LeakyRelu", [0.1]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.2, 0.4])
    )
    attributes = {"activation": name} | ({"activation_params": parameters} if parameters else {})
    inputs = [draw.tensor(shape) for shape in ([1, 2, 5, 5], [3, 2, 3, 3], [3], [1, 3, 3, 3])]
    return Case("FusedConv", 1, inputs[: draw.between(2, 4)], attributes, domain=MICROSOFT)


def gemm(draw: Draw) -> Case:
    name, count = draw.one_of(
        ("Relu", 0), ("Sigmoid", 0), ("Softsign", 0), ("Softplus", 0), ("Elu", 1), ("HardSigmoid", 2)
    )
    parameters = dict([("activation_alpha", 0.3), ("activation_beta", 0.6)][:count])
    inputs = [draw.tensor(shape) for shape in ([3, 4], [5, 4], [5])]
    return Case("FusedGemm", 1, inputs, {"activation": name, "transB": 1, **parameters}, domain=MICROSOFT)


def matmul(draw: Draw) -> Case:
    flags = {name: draw.flag() for name in ("transA", "transB", "transBatchA", "transBatchB")}
    inputs = [draw.tensor([3, 3, 3, 3]), draw.tensor([3, 3, 3, 3])]
    return Case("FusedMatMul", 1, inputs, {"alpha": 0.5, **flags}, domain=MICROSOFT)


def gelu(draw: Draw) -> Case:
    op, count = draw.one_of(("Gelu", 1), ("QuickGelu", 1), ("BiasGelu", 2), ("FastGelu", 1), ("FastGelu", 2))
    return Case(op, 1, [draw.tensor([2, 7]), draw.tensor([7])][:count], domain=MICROSOFT)


def norm(draw: Draw) -> Case:
    x, skip = draw.tensor([2, 3, 8]), draw.tensor([draw.one_of(1, 2), 3, 8])
    vectors = [draw.tensor([8]) for _ in range(draw.between(1, 3))]
    return draw.one_of(
        Case("SkipLayerNormalization", 1, [x, skip, *vectors], domain=MICROSOFT),
        Case("SkipSimplifiedLayerNormalization", 1, [x, skip, *vectors[:2]], domain=MICROSOFT),
        Case("SimplifiedLayerNormalization", 17, [x, vectors[0]], outputs=2),
    )


def norm_statistics(draw: Draw) -> Case:
    """They are f32 whatever the input is."""
    dtype = draw.one_of(np.float16, np.float32)
    inputs = [draw.tensor(shape, dtype) for shape in ([2, 3, 8], draw.one_of([2, 3, 8], [3, 8]), [8], [8])]
    op = draw.one_of("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
    return Case(op, 1, inputs, {"epsilon": 1e-5}, 4, domain=MICROSOFT)


def mixed_norm(draw: Draw) -> Case:
    types = draw.one_of(*product([np.float16, np.float32], repeat=2), (np.float64, np.float64))
    inputs = [draw.tensor([2, 3, 8], types[0]), draw.tensor([8], types[1])]
    return Case("SimplifiedLayerNormalization", 17, inputs, {"stash_type": 1}, 2)


def embedding(draw: Draw) -> Case:
    ids, segments, positions = (draw.tensor([2, 4], np.int32) % 5 for _ in range(3))
    tables = [draw.tensor([5, 8]) for _ in range(3)]
    mask = draw.one_of(None, np.array([[1, 1, 1, 0], [1, 0, 0, 0]], np.int32))
    inputs = [ids, segments, *tables, draw.tensor([8]), draw.tensor([8]), mask, draw.one_of(None, positions)]
    return Case("EmbedLayerNormalization", 1, inputs, outputs=3, domain=MICROSOFT)


@pytest.mark.parametrize("make", [conv, gemm, matmul, gelu, norm, norm_statistics, mixed_norm, embedding])
def test_fused(make: Callable[[Draw], Case]) -> None:
    check(make, 16)
