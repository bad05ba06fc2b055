"""`--replaceable`: the code must follow new weights, whatever the passes made of the first ones."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxcc
from tests.cli import commands
from tests.cli.commands import DIGITS, DIGITS_INT8, saved
from tests.layers import noise, with_weights
from tests.operators.oracle import Array, runtime
from tests.product import CORTEX_M_TOOLS, ROOT, Need

LSTM = "(float[20,1,8] x) => (float[20,1,1,16] y) { y = LSTM<hidden_size = 16>(x, w, r, b) }"
LSTM_WEIGHTS = {"w": (1, 64, 8), "r": (1, 64, 16), "b": (1, 128)}
CASES: dict[str, tuple[str, dict[str, tuple[int, ...]]]] = {
    "folded norm": (
        """(float[1,3,6,6] x) => (float[1,5,6,6] y) {
            c = Conv<pads = [1, 1, 1, 1]>(x, w)
            variance = Exp(v)
            y = BatchNormalization(c, scale, shift, mean, variance)
        }""",
        {"w": (5, 3, 3, 3), "scale": (5,), "shift": (5,), "mean": (5,), "v": (5,)},
    ),
    "equal at first": (
        "(float[2,4] x) => (float[2,4] y) { h = MatMul(x, a) y = MatMul(h, b) }",
        {"a": (4, 4), "b": (4, 4)},
    ),
    "scalar": ("(float[4] x) => (float[4] y) { y = Mul(x, gain) }", {"gain": ()}),
    "output and unused": (
        "(float[4] x) => (float[4] y, float[4] z) { y = Neg(x) z = Abs(w) }",
        {"w": (4,), "idle": (2,)},
    ),
    "one element": (
        "(float[4] x) => (float[4] y) <int64 two = {2}> { gain = Gather(w, two) y = Mul(x, gain) }",
        {"w": (3,)},
    ),
    "loop": (LSTM, LSTM_WEIGHTS),
    "branches": (
        """(float[2,4] x) => (float[2,4] y) <float zero = {0}> {
            total = ReduceSum<keepdims = 0>(x)
            positive = Greater(total, zero)
            y = If(positive) <
                then_branch = one () => (float[2,4] p) { p = Gemm<transB = 1>(x, a) },
                else_branch = other () => (float[2,4] q) { e = Exp(b) q = MatMul(x, e) }>
        }""",
        {"a": (4, 4), "b": (4, 4)},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_run_follows_new_weights(name: str) -> None:
    graph, shapes = CASES[name]
    first = with_weights(graph, **{weight: np.zeros(shape, np.float32) for weight, shape in shapes.items()})
    compiled = onnxcc.compile(first, target="generic", replaceable=list(shapes), options=["--verify-passes"])
    ours = compiled.load("cc -O0")
    x = noise(*map(int, compiled.inputs[0].shape))
    new = {weight: np.asarray(noise(*shape, seed=k) / 2) for k, (weight, shape) in enumerate(shapes.items())}
    for model, weights in ((with_weights(graph, **new), new), (first, {})):
        ours.prepare(weights)
        for given in (x, -x):
            for got, expected in zip(ours(given), runtime(model).run(None, {"x": given}), strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("target", ["generic", "host"])
def test_quantised_weights(target: str) -> None:
    model = onnx.load(DIGITS_INT8)
    names = ["conv2_weight_quantized", "conv2_bias_quantized", "dense_weight_quantized"]
    ours = onnxcc.compile(model, target=target, replaceable=names).load()
    new: dict[str, Array] = {}
    for tensor in model.graph.initializer:
        if tensor.name in names:
            new[tensor.name] = onnx.numpy_helper.to_array(tensor)[::-1]
            tensor.CopyFrom(onnx.numpy_helper.from_array(new[tensor.name], tensor.name))
    image = np.abs(noise(1, 1, 8, 8)) / 3
    before = ours(image)[0]
    ours.prepare(new)
    (expected,) = runtime(model).run(None, {"image": image})
    np.testing.assert_allclose(ours(image)[0], expected, atol=0.03)
    assert np.abs(before - expected).max() > 0.1


@pytest.mark.parametrize(("activations", "depth"), [(np.int16, 500), (np.int16, 300), (np.int8, 500)])
@pytest.mark.parametrize("step", [1e-3, 1.0])
def test_any_bias_counts_in_full(activations: type, depth: int, step: float) -> None:
    """Also where the sum may take nearly all of 32 bits, and where only a huge bias moves the output."""
    name = np.dtype(activations).name
    graph = f"""({name}[1,{depth}] x) => ({name}[1,4] y) {{
        a = DequantizeLinear(x, s, zero) b = DequantizeLinear(w, s) c = DequantizeLinear(bias, both)
        d = Gemm(a, b, c) y = QuantizeLinear(d, step, zero) }}"""
    scales = {
        key: np.array(value, np.float32) for key, value in (("s", 1e-4), ("both", 1e-8), ("step", step))
    }
    weights = {"w": np.full((depth, 4), 127, np.int8), "zero": np.zeros((), activations), **scales}
    bias = np.array([200_000_000, -1_500_000_000, 2**31 - 1, -(2**31)], np.int32)
    first = with_weights(graph, bias=np.zeros(4, np.int32), **weights)
    ours = onnxcc.compile(first, target="generic", replaceable=["bias"]).load("cc -O0")
    ours.prepare({"bias": bias})
    limits = np.iinfo(activations)
    for value in (0, limits.min, limits.max):
        exact = (value * 127.0 * depth + bias) * 1e-8 / step
        got = ours(np.full((1, depth), value, activations))[0][0]
        np.testing.assert_allclose(got, np.clip(exact, limits.min, limits.max), atol=0.6)


@pytest.mark.parametrize("name", ["float", "int8", "loop"])
def test_the_run_keeps_its_speed(name: str, tmp_path: Path, need: Need) -> None:
    """In instructions, which do not depend on the machine."""
    need(*CORTEX_M_TOOLS)
    lstm = with_weights(LSTM, **{weight: noise(*shape) for weight, shape in LSTM_WEIGHTS.items()})
    model, weights = {
        "float": (DIGITS, "conv1_weight,conv2_weight,conv2_bias,dense_weight"),
        "int8": (DIGITS_INT8, "conv1_bias_quantized,conv2_weight_quantized,conv2_bias_quantized"),
        "loop": (saved(lstm, tmp_path), "w,r,b"),
    }[name]
    fixed, replaceable = (
        commands.report("verify", model, "--target=cortex-m4", *options)["board"]["instructions"]
        for options in ([], ["--replaceable", weights])
    )
    assert replaceable <= 1.05 * fixed


def test_large_convolutions_keep_their_kernels(tmp_path: Path) -> None:
    graph = "(float[1,32,16,16] x) => (float[1,32,16,16] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }"
    words = [str(saved(with_weights(graph, w=noise(32, 32, 3, 3)), tmp_path)), "--target=arm-neon"]
    fixed, replaceable = (
        sorted((k["macs"], k["schedule"]) for k in commands.report("inspect", *words, *more)["kernels"])
        for more in ([], ["--replaceable=w"])
    )
    assert replaceable == fixed and sum(macs for macs, _ in fixed) < 9 * 32 * 32 * 16 * 16
    commands.onnxcc("verify", *words, "--replaceable=w", "--cc=tcc")


def test_with_gradients() -> None:
    options = [
        "--const=label=2",
        "--grad=loss",
        "--wrt=conv2_weight",
        "--replaceable=conv2_weight",
        "--cc=cc -O0",
    ]
    commands.onnxcc("verify", ROOT / "examples/finetune/model.onnx", "--target=generic", *options)


def test_a_mistyped_name() -> None:
    assert (
        "did you mean 'dense_bias'"
        in commands.onnxcc("inspect", DIGITS, "--replaceable=dense_bais", status=2).stderr
    )
