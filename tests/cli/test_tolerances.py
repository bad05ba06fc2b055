"""What `verify` and the self-test let pass, and what they do not."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from tests.cli.commands import QUICK, error_codes, parse_model, report, saved

X = np.random.default_rng(0).standard_normal((8, 8), np.float32)
EYE = np.eye(8, dtype=np.float32)
STEP = np.float32(0.01)
QUANTIZED = """q = QuantizeLinear(x, s) a = DequantizeLinear(q, s) b = MatMul(a, w)
    r = QuantizeLinear(b, s) scores = DequantizeLinear(r, s)"""
Judge = Callable[..., bool]


def checker(folder: Path, graph: str, *options: str, **weights: Any) -> Judge:
    """A function that tells whether `verify` and the self-test both give some data the expected verdict."""
    proto = parse_model(graph)
    proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 2))
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(v), k) for k, v in weights.items())
    model = saved(proto, folder)

    def judged(expected: bool, **arrays: Any) -> bool:
        np.savez(data := folder / "data.npz", **arrays)
        words = ["verify", model, *QUICK, *options, "--data", data]
        has_strings = any(np.array(array).dtype.kind == "U" for array in arrays.values())
        (plain,) = report(*words, status=0 if expected else 1)["sets"]
        if not has_strings:
            tested = report(*words, "--selftest", data, status=0 if expected else 1)
            assert error_codes(tested) == (set() if expected else {"MODEL_ERR_SELFTEST"})
        return bool(plain["ok"] == expected and not plain["failure"])

    return judged


@pytest.mark.parametrize(("kind", "scale"), [("float", 1e-8), ("float16", 1e-4), ("double", 1e-50)])
def test_tiny_outputs_of_the_wrong_sign(tmp_path: Path, kind: str, scale: float) -> None:
    dtype = {"float": "f4", "float16": "f2", "double": "f8"}[kind]
    x, w = X.astype(dtype), (X.astype("f8") * scale).astype(dtype)
    judged = checker(tmp_path, f"({kind}[8,8] x) => ({kind}[8,8] y) {{ y = MatMul(x, w) }}", w=w)
    y = x.astype(np.float64) @ w
    assert judged(True, x=x, y=y) and judged(False, x=x, y=-y)


def test_a_mask_does_not_excuse_the_other_elements(tmp_path: Path) -> None:
    mask = -1e9 * EYE
    judged = checker(tmp_path, "(float[8,8] x) => (float[8,8] y) { y = Add(x, mask) }", mask=mask)
    assert judged(True, x=X, y=mask + X) and judged(False, x=X, y=mask - X)


def test_16_bit_weights_do_not_make_all_classes_tie(tmp_path: Path) -> None:
    graph = """(float[8,8] x) => (int64[8] y) {
        a = MatMul(x, w) p = Softmax(a) y = ArgMax<axis=1, keepdims=0>(p) }"""
    judged = checker(tmp_path, graph, "--weight-type=bf16", w=EYE / 256)
    assert judged(True, x=X, y=X.argmax(1)) and judged(False, x=X, y=X.argmin(1))


def test_a_floor_may_fall_on_either_side_of_a_whole_number(tmp_path: Path) -> None:
    judged = checker(tmp_path, "(float[2] x) => (float[2] y) { a = Exp(x) y = Floor(a) }")
    x = np.log([3.00001, 4.5])
    assert judged(True, x=x, y=[2.0, 4]) and judged(False, x=x, y=[3.0, 5])


def test_an_output_that_is_all_cancellation(tmp_path: Path) -> None:
    graph = """(float[8,8] x) => (float[8,1] y) {
        mean = ReduceMean(x, axes) centred = Sub(x, mean) y = ReduceSum(centred, axes) }"""
    judged = checker(tmp_path, graph, axes=[1])
    x = X + 100
    assert judged(True, x=x, y=np.zeros((8, 1))) and judged(False, x=x, y=np.full((8, 1), 0.1))


def test_a_sigmoid_that_another_runtime_rounds_to_zero(tmp_path: Path) -> None:
    judged = checker(tmp_path, "(float[2] x) => (float[2] y) { y = Sigmoid(x) }")
    assert judged(True, x=[-18.0, -20], y=[0.0, 0]) and judged(False, x=[-18.0, -20], y=[1e-4, 0])


def test_only_what_is_upstream_widens_a_tolerance(tmp_path: Path) -> None:
    graph = f"(float[8,8] x) => (float[8,8] scores, float[8,8] y) {{ {QUANTIZED} y = Add(x, x) }}"
    judged = checker(tmp_path, graph, s=STEP, w=EYE)
    assert judged(True, x=EYE, scores=EYE + 0.005, y=2 * EYE)
    assert judged(False, x=EYE, scores=EYE, y=2 * EYE + 0.005)


def test_only_outputs_behind_16_bit_weights_get_their_tolerance(tmp_path: Path) -> None:
    graph = "(float[8,8] x) => (float[8,8] y, float[8,8] z) { y = MatMul(x, w) z = Add(x, x) }"
    judged = checker(tmp_path, graph, "--weight-type=bf16", w=X)
    assert judged(True, x=X, y=X @ X, z=2 * X) and judged(False, x=X, y=X @ X, z=2.02 * X)


def test_float16_inside_float32_ends(tmp_path: Path) -> None:
    graph = """(float[8,8] x) => (float[8,8] y) {
        h = Cast<to=10>(x) a = MatMul(h, w) b = MatMul(a, w) c = Softmax(b) y = Cast<to=1>(c) }"""
    w = X.astype(np.float16)
    judged = checker(tmp_path, graph, w=w)
    powers = np.exp(X.astype(np.float64) @ w @ w)
    y = powers / powers.sum(1, keepdims=True)
    assert judged(True, x=X, y=y) and judged(False, x=X, y=0.9 * y)


@pytest.mark.parametrize("scale", [1, 2e-7])
def test_a_float16_gradient_must_point_the_right_way(tmp_path: Path, scale: float) -> None:
    graph = """(float16[8,8] x) => (float16 loss) {
        a = Mul(x, w) b = Mul(a, x) loss = ReduceSum<keepdims=0>(b) }"""
    x, w = X.astype(np.float16), np.float16(scale)
    judged = checker(tmp_path, graph, "--grad=loss", "--wrt=x", w=w)
    right = 2 * x * w
    askew = right + 0.72 * right.T[::-1]
    assert judged(False, x=x, x_grad=askew)
    assert scale < 1 or judged(True, x=x, x_grad=right)


@pytest.mark.parametrize(
    ("output", "tail", "label"),
    [
        ("int64[8] y", "y = Identity(i)", lambda i: i),
        ("uint8[8] y", "y = Cast<to=2>(i)", lambda i: i),
        ("float[8] y", "j = Add(i, k) y = Cast<to=1>(j)", lambda i: i + 5000.0),
        ("int16[8] y", "y = Gather(names, i)", lambda i: 10 + i),
        (
            "string[8] y",
            """y = ai.onnx.ml.LabelEncoder<keys_int64s=[0,1,2,3,4,5,6,7],
                values_strings=["0","1","2","3","4","5","6","7"]>(i)""",
            lambda i: i.astype(str),
        ),
    ],
)
def test_a_class_may_differ_only_at_a_near_tie(tmp_path: Path, output: str, tail: str, label: Any) -> None:
    graph = f"(float[8,8] x) => ({output}) {{ {QUANTIZED} i = ArgMax<axis=1, keepdims=0>(scores) {tail} }}"
    judged = checker(tmp_path, graph, s=STEP, w=EYE, k=5000, names=np.arange(10, 18, dtype=np.int16))
    x = EYE.copy()
    x[0, 5] = 0.99
    assert judged(True, x=x, y=label(np.array([5, 1, 2, 3, 4, 5, 6, 7])))
    assert judged(False, x=x, y=label(np.array([1, 1, 2, 3, 4, 5, 6, 7])))
    assert judged(False, x=x, y=label(np.array([0, 2, 2, 3, 4, 5, 6, 7])))


def test_top_k_of_floats_beside_a_mask(tmp_path: Path) -> None:
    graph = "(float[4] x) => (float[2] best, int64[2] y) { scores = Mul(x, s) best, y = TopK(scores, k) }"
    judged = checker(tmp_path, graph, s=STEP, k=[2])
    x = [3, 3.000001, 2.9, -1e9]
    assert judged(True, x=x, y=[0, 1]) and judged(False, x=x, y=[1, 2])


def test_the_largest_of_exact_inputs_has_no_ties(tmp_path: Path) -> None:
    judged = checker(tmp_path, "(float[2] x) => (int64[1] y) { y = ArgMax(x) }")
    assert judged(True, x=[1.0, 1], y=[0]) and judged(False, x=[1.0, 1], y=[1])


@pytest.mark.parametrize(("length", "window"), [(20, "window"), (16, "window"), (12, '""')])
def test_the_phase_of_a_steady_signal_is_a_number(tmp_path: Path, length: int, window: str) -> None:
    bins = length // 2 + 1
    graph = f"""(float[1,{length},1] x) => (float[1,1,{bins}] y) {{
        s = STFT(x, length, {window}, length) re = Gather<axis=3>(s, zero) im = Gather<axis=3>(s, one)
        ratio = Div(im, re) y = Atan(ratio) }}"""
    hann = np.hanning(length + 1)[:-1].astype(np.float32)
    judged = checker(tmp_path, graph, length=length, zero=0, one=1, window=hann)
    y = np.zeros((1, 1, bins))
    np.savez(data := tmp_path / "steady.npz", x=np.full((1, length, 1), 0.3), y=y)
    (output,) = report("verify", tmp_path / "model.onnx", "--data", data, "--atol=1.6")["sets"][0]["outputs"]
    assert output["max_error"] < 1.6
    assert judged(False, x=np.full((1, length, 1), 0.3), y=y + 100)
