"""What only large weights and large tensors bring about."""

from typing import Any

import numpy as np
import onnx
import pytest

import onnxcc
from tests.layers import noise, with_weights
from tests.operators.oracle import runtime
from tests.product import quickly_loaded

DEPTH, COLUMNS = 2048, 2760  # More than 16 second caches of floats, in no whole number of panels.
RNG = np.random.default_rng(0)


def floats() -> onnx.ModelProto:
    graph = f"(float[T,{DEPTH}] x) => (float[T,{COLUMNS}] y) {{ y = MatMul(x, w) }}"
    return with_weights(graph, w=noise(DEPTH, COLUMNS))


def dynamic_int8() -> onnx.ModelProto:
    graph = f"""(float[T,{DEPTH}] x) => (int32[T,{4 * COLUMNS}] y) {{
        q, scale, zero = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, zero) }}"""
    return with_weights(graph, w=RNG.integers(-64, 64, (DEPTH, 4 * COLUMNS), np.int8))


def four_bits(level: int) -> onnx.ModelProto:
    columns = 8 * COLUMNS
    graph = f"""(float[T,{DEPTH}] x) => (float[T,{columns}] y) {{ y = com.microsoft.MatMulNBits<
        K={DEPTH}, N={columns}, bits=4, block_size=32, accuracy_level={level}>(x, w, scales) }}"""
    codes = RNG.integers(0, 256, (columns, DEPTH // 32, 16), np.uint8)
    model = with_weights(graph, w=codes, scales=noise(columns * DEPTH // 32) / 4)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


@pytest.mark.parametrize(
    ("make", "tolerance"),
    [(floats, 1e-3), (dynamic_int8, 0), (lambda: four_bits(0), 1e-3), (lambda: four_bits(4), 2)],
    ids=["f32", "int8", "q4", "q4 with int8 data"],
)
def test_one_row_and_many_read_the_same_weights(make: Any, tolerance: float) -> None:
    model = make()
    compiled = onnxcc.compile(model, target="x86", bounds={"T": 40}, options=["--weights=file"])
    stored = sum(len(weight.raw_data) for weight in model.graph.initializer)
    assert "prefetch_near(" in compiled.source and compiled.report["weight_bytes"] < 1.05 * stored
    ours, theirs = quickly_loaded(compiled), runtime(model)
    for rows in (1, 2, 37):
        x = noise(rows, DEPTH)
        np.testing.assert_allclose(ours(x)[0], theirs.run(None, {"x": x})[0], atol=tolerance)


def test_a_long_signal_goes_in_bands_without_a_budget() -> None:
    convolve = "Conv<pads=[1,1]>"
    graph = f"""(float[1,1,T] x) => (float[1,1,T] y) {{
        a = {convolve}(x, first) b = {convolve}(a, w) c = {convolve}(a, v) d = {convolve}(b, v)
        e = {convolve}(c, w) f = Mul(d, e) g = Add(f, a) y = {convolve}(g, last) }}"""
    model = with_weights(
        graph,
        first=noise(32, 1, 3),
        w=noise(32, 32, 3) / 8,
        v=noise(32, 32, 3, seed=1) / 8,
        last=noise(1, 32, 3),
    )
    compiled = onnxcc.compile(model, target="x86", bounds={"T": 1_200_000})
    assert compiled.arena_bytes < 1_200_000 * 32 * 4
    x = noise(1, 1, 20_001)
    ours, theirs = quickly_loaded(compiled), runtime(model)
    np.testing.assert_allclose(ours(x)[0], theirs.run(None, {"x": x})[0], atol=1e-2)
