"""Operators at the edges of their definitions, against ONNX Runtime."""

from pathlib import Path

import numpy as np

from tests.importer.graphs import agree, compile_in, floats, parse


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


def test_corners_that_depart_from_onnx_runtime_get_a_note(tmp_path: Path) -> None:
    model = parse("""g (float[5] x, float[1] scale) => (float[] y) {
        y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , scale) }""")
    for scale, noted in (("0.5", True), ("2", False)):
        status, said = compile_in(tmp_path, model, "--const", f"scale={scale}")
        assert status == 0 and ("corners are aligned before" in said) == noted, said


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
