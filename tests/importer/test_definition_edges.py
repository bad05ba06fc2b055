"""Operators at the edges of their definitions."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.cli.commands import report
from tests.importer.graphs import agree, compile_in, floats, parse
from tests.product import BOUND_INPUT, Failed, verify


def test_unpooling_to_an_odd_size() -> None:
    model = parse("""g (float[1,2,5,5] x) => (float[1,2,5,5] y) {
        p, at = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        shape = Shape(x)
        y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, at, shape) }""")
    agree(model, {"x": floats(1, 2, 5, 5)})


def test_unpooling_with_stored_indices() -> None:
    model = parse("""g (float[1,1,2,2] x) => (float[1,1,5,5] y)
        <int64[1,1,2,2] at = {6, 8, 16, 18}, int64[4] shape = {1, 1, 5, 5}> {
        y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(x, at, shape) }""")
    agree(model, {"x": floats(1, 1, 2, 2)})


def test_unpooling_with_indices_as_an_input() -> None:
    model = parse("""g (float[1,1,2,2] x, int64[1,1,2,2] at) => (float[1,1,5,5] y)
        <int64[4] shape = {1, 1, 5, 5}> {
        y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(x, at, shape) }""")
    agree(model, {"x": floats(1, 1, 2, 2), "at": np.array([[[[6, 8], [16, 18]]]])})


def test_aligned_corners_span_the_rounded_size(tmp_path: Path) -> None:
    model = parse("""g (float[5] x, float[1] scale) => (float[2] y) {
        y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , scale) }""")
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", x=[1, 2, 3, 4, 5], scale=[0.5], y=[1, 5])
    assert not BOUND_INPUT.search(verify(tmp_path))

    np.savez(tmp_path / "data.npz", x=[1, 2, 3, 4, 5], scale=[0.7], y=[1, 5])
    with pytest.raises(Failed, match="code returned"):  # That scale does not give the declared size.
        verify(tmp_path)


@pytest.mark.parametrize(("back", "ahead", "causal"), [(1, -1, 1), (0, 2, 0), (-1, 1, 0), (2, 3, 1)])
def test_a_window_is_a_band_mask(back: int, ahead: int, causal: int, tmp_path: Path) -> None:
    """With equal scores and one-hot values, the output shows which keys each query sees."""
    lead = np.arange(6) - (np.arange(3)[:, None] + 5 - 3)
    seen = (np.arange(6) < 5) & ((back < 0) | (lead >= -back)) & ((ahead < 0) | (lead <= ahead))
    seen &= (causal == 0) | (lead <= 0)
    inputs = "float[1,1,3,6] q, float[1,1,6,6] k, int64[1] count"
    attributes = f"left_window_size = {back}, right_window_size = {ahead}, is_causal = {causal}"
    node = f"y = Attention<{attributes}>(q, k, k, , , , count)"
    onnx.save(parse(f"g ({inputs}) => (float[1,1,3,6] y) {{ {node} }}", opset=25), tmp_path / "model.onnx")
    shares = seen / seen.sum(1, keepdims=True)
    np.savez(
        tmp_path / "data.npz",
        q=np.zeros((1, 1, 3, 6)),
        k=np.eye(6)[None, None],
        count=[5],
        y=shares[None, None],
    )
    verify(tmp_path)


def test_one_causal_query_sees_only_the_first_new_key() -> None:
    inputs = "float[1,2,1,4] q, float[1,1,3,4] k, float[1,1,2,4] past"
    outputs = "float[1,2,1,4] y, float[1,1,5,4] keys, float[1,1,5,4] values"
    node = "y, keys, values = Attention<is_causal = 1>(q, k, k, , past, past)"
    feed = {"q": floats(1, 2, 1, 4), "k": floats(1, 1, 3, 4), "past": floats(1, 1, 2, 4)}
    agree(parse(f"g ({inputs}) => ({outputs}) {{ {node} }}", opset=23), feed, oracle=ReferenceEvaluator)


def test_a_range_wider_than_its_type() -> None:
    model = parse("""g (int16[4] x) => (int16[4] y)
        <int16 a = {-20000}, int16 b = {20000}, int16 d = {10000}> {
        y = Range(a, b, d) }""")
    agree(model, {"x": np.zeros(4, np.int16)})


def test_the_power_of_a_half() -> None:
    model = parse("g (float[5] x) => (float[5] y) <float p = {-0.5}> { y = Pow(x, p) }")
    agree(model, {"x": np.array([-0.0, -np.inf, np.inf, -1, 4], np.float32)})


def test_a_size_from_floats_keeps_its_bound(tmp_path: Path) -> None:
    model = parse("""g (float[T] x) => (float[?] y) <float[1] hop = {160}, float[1] rate = {50}> {
        n = Shape(x) real = Cast<to=1>(n) part = Div(real, hop) frames = Mul(part, rate) up = Ceil(frames)
        shape = Cast<to=7>(up) peak = ReduceMax(x) y = Expand(peak, shape) }""")
    agree(model, *({"x": floats(n)} for n in (1, 48, 96, 112, 1600)), options="--dim T<=1600")
    assert compile_in(tmp_path, model, "--dim", "T<=1600")[0] == 0
    assert "y_shape" not in (tmp_path / "m.h").read_text()


def test_a_size_that_floats_round_down() -> None:
    model = parse("""g (float[N] x) => (float[?] y) <float[1] k = {41}, int64[1] zero = {0}> {
        n = Shape(x) real = Cast<to=1>(n) part = Div(real, k) whole = Mul(part, k) end = Cast<to=7>(whole)
        y = Slice(x, zero, end) }""")
    agree(model, {"x": floats(1)}, {"x": floats(3)}, options="--dim N<=8")


def test_col2im_on_booleans(tmp_path: Path) -> None:
    """Blocks that overlap are joined by `or`. ONNX Runtime has no such kernel."""
    model = parse("""g (bool[1,2,3] x) => (bool[] y) <int64[2] image = {1, 4}, int64[2] block = {1, 2}>
        { y = Col2Im(x, image, block) }""")
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(
        tmp_path / "data.npz",
        x=np.array([[[0, 1, 0], [1, 1, 0]]], bool),
        y=np.array([[[[0, 1, 1, 0]]]], bool),
    )
    assert report("verify", tmp_path / "m.onnx", "--data", tmp_path / "data.npz")["ok"]
