"""--quantize, against ONNX Runtime on the float model."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, onnxcc, report, write_model
from tests.firmware.small_models import (
    CNN,
    QUANTISABLE,
    TCN,
    Network,
    decibels,
    load,
    outputs,
    reference,
)
from tests.layers import noise
from tests.operators.oracle import Array
from tests.product import CORTEX_M_TOOLS, ROOT, Need

LEAST_DECIBELS = {"int8": 24, "int16": 32, "int4": 10}
MLP = Network((1, 32), "a = Gemm(x, w1)  r = Relu(a)  y = Gemm(r, w2)", {"w1": (32, 64), "w2": (64, 32)})


def quality(network: Network, model: Path, options: list[str], samples: Array | None = None) -> float:
    samples = network.samples(20, seed=1) if samples is None else samples
    return decibels(outputs(load(model, options), samples), reference(model, samples))


@pytest.mark.parametrize("scheme", LEAST_DECIBELS)
@pytest.mark.parametrize("name", QUANTISABLE)
def test_stays_integer_and_near_the_float_model(name: str, scheme: str, tmp_path: Path) -> None:
    network = QUANTISABLE[name]
    model, qdq, samples = network.save(tmp_path), tmp_path / "qdq.onnx", network.samples(20, seed=1)
    options = [*network.calibrated(tmp_path, scheme), "--require-integer"]
    saving = scheme == "int8" or name == "cnn"
    ours = outputs(load(model, [*options, f"--save-quantized={qdq}"] if saving else options), samples)
    assert decibels(ours, reference(model, samples)) > LEAST_DECIBELS[scheme]
    if saving:
        expect_onnx_runtime_runs(qdq, samples[:10], ours[:10])


def expect_onnx_runtime_runs(qdq: Path, samples: Array, ours: Array) -> None:
    onnx.checker.check_model(onnx.load(qdq), full_check=True)
    assert decibels(reference(qdq, samples), ours) > 35
    one_thread = onnxruntime.SessionOptions()
    one_thread.intra_op_num_threads = 1
    optimised = onnxruntime.InferenceSession(qdq, one_thread)
    assert np.isfinite(optimised.run(None, {"x": samples[0]})[0]).all()


def test_the_saved_model_is_small_and_compiles(tmp_path: Path) -> None:
    model, qdq = CNN.save(tmp_path), tmp_path / "qdq.onnx"
    for _ in range(2):  # The second replaces the first.
        onnxcc("compile", model, "-o", tmp_path / "net", "--save-quantized", qdq, *CNN.calibrated(tmp_path))
    operators = [node.op_type for node in onnx.load(qdq).graph.node]
    assert (operators.count("Conv"), operators.count("MatMul")) == (3, 2)
    onnxcc("verify", qdq, "--reference", "onnxruntime", env=os.environ | {"ONNXCC_PYTHON": sys.executable})
    assert qdq.stat().st_size < model.stat().st_size
    onnxcc(
        "compile",
        model,
        "--save-quantized",
        model,
        "-o",
        tmp_path / "net",
        *CNN.calibrated(tmp_path),
        status=2,
    )


TARGETS = {
    "cortex-m0": CORTEX_M_TOOLS,
    "cortex-m4": CORTEX_M_TOOLS,
    "cortex-m55": ["clang", "qemu-system-arm"],
    "generic": [],
    "x86": [],
    "x86-avx2": [],
    "wasm-simd": ["clang", "node"],
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("name", "scheme"), [("cnn", "int16"), ("cnn", "int4"), ("gru", "int4")])
def test_every_target_gives_the_same_bits(
    name: str, scheme: str, target: str, tmp_path: Path, need: Need
) -> None:
    need(*TARGETS[target])
    network = QUANTISABLE[name]
    np.savez(tmp_path / "data.npz", x=network.samples(3, seed=1))
    options = [*network.calibrated(tmp_path, scheme), "--target", target, "--data", tmp_path / "data.npz"]
    verdict = report("verify", network.save(tmp_path), *options)
    assert verdict["totals"][0]["max_error"] == 0


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55", "x86-avx2", "x86-avx512"])
@pytest.mark.parametrize("scheme", ["int16", "int4"])
def test_products_use_dot_instructions(scheme: str, target: str, tmp_path: Path) -> None:
    kernels = report("inspect", CNN.save(tmp_path), *CNN.calibrated(tmp_path, scheme), "--target", target)[
        "kernels"
    ]
    assert "dot_" in max(kernels, key=lambda kernel: kernel["macs"])["schedule"]


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m55", "x86-avx2", "generic"])
def test_four_bit_weights_take_four_bits(target: str, tmp_path: Path) -> None:
    model = MLP.save(tmp_path)
    eight, four = (
        report("inspect", model, *MLP.calibrated(tmp_path, scheme), "--target", target)["weight_bytes"]
        for scheme in ("int8", "int4")
    )
    assert eight - four >= 0.8 * 2 * 32 * 64 / 2


def test_the_output_is_the_same_every_time(tmp_path: Path) -> None:
    model, options = CNN.save(tmp_path), CNN.calibrated(tmp_path, "int4")
    for folder in "ab":
        onnxcc("compile", model, "-o", tmp_path / folder / "net", *options)
    assert (tmp_path / "a/net.c").read_bytes() == (tmp_path / "b/net.c").read_bytes()


def test_an_outlier_does_not_decide_the_range(tmp_path: Path) -> None:
    options = MLP.calibrated(tmp_path)
    samples = MLP.samples(100)
    samples[5, 0, 3] = 60
    np.savez(options[-1], x=samples)
    # With steps for a range of 64, the input alone would be at 23 dB.
    assert quality(MLP, MLP.save(tmp_path), options) > 33


def test_quiet_channels_are_equalised(tmp_path: Path) -> None:
    random = np.random.default_rng(0)
    gains = np.geomspace(1, 300, 16, dtype=np.float32)
    first = random.normal(size=(16, 4, 1, 1)).astype(np.float32) * gains[:, None, None, None]
    second = random.normal(size=(16, 1, 3, 3)).astype(np.float32) / gains[:, None, None, None]
    network = Network(
        (1, 4, 12, 12),
        "a = Conv(x, w1)  r = Relu(a)  y = Conv<group = 16>(r, w2)",
        {"w1": first, "w2": second},
    )
    assert quality(network, network.save(tmp_path), network.calibrated(tmp_path)) > 28


def test_four_bit_weights_make_up_for_each_other(tmp_path: Path) -> None:
    """The inputs have a mean and only four directions, so nearest rounding, at 20 dB, can be bettered."""
    network = Network((1, 64), "y = MatMul(x, w)", {"w": (64, 16)})
    random = np.random.default_rng(0)
    samples = (random.normal(size=(600, 1, 4)) @ random.normal(size=(4, 64)) + 3).astype(np.float32)
    options = network.calibrated(tmp_path, "int4")
    np.savez(options[-1], x=samples[:500])
    assert quality(network, network.save(tmp_path), options, samples[500:]) > 32


def test_a_state_is_carried_through_the_samples(tmp_path: Path) -> None:
    model = write_model(
        tmp_path,
        """(float[1, 4] x, float[1, 4] total) => (float[1, 4] y, float[1, 4] next) <float half = {0.95}>
           { kept = Mul(total, half)  next = Add(kept, x)  y = Tanh(next) }""",
    )
    samples = np.random.default_rng(0).normal(size=(200, 1, 4)).astype(np.float32) + 0.2
    np.savez(tmp_path / "data.npz", x=samples)
    options = ["--state", "total=next", "--quantize", "int8", "--calibration", str(tmp_path / "data.npz")]
    expected = outputs(load(model, options[:2]), samples)
    assert decibels(outputs(load(model, [*options, "--require-integer"]), samples), expected) > 40


@pytest.mark.parametrize("hidden", [-np.inf, -1e4, np.finfo(np.float32).min])
def test_a_mask_from_the_data_hides_scores(hidden: float, tmp_path: Path) -> None:
    network = Network(
        (1, 10),
        """real = Greater(x, zero)  mask = Where(real, none, hidden)  rows = Gather(table, x)
           columns = Transpose<perm = [0, 2, 1]>(rows)  raw = MatMul(rows, columns)  scores = Add(raw, mask)
           p = Softmax(scores)  y = MatMul(p, rows)""",
        {
            "zero": np.array(0),
            "none": np.array(0, np.float32),
            "hidden": np.array(hidden, np.float32),
            "table": (30, 16),
        },
        "int64",
    )
    tokens = np.random.default_rng(0).integers(1, 30, (60, 1, 10))
    options = [*network.calibrated(tmp_path), "--require-integer"]
    np.savez(options[3], x=tokens[:50])  # None of these is padded.
    tokens[50:, 0, 6:] = 0
    assert quality(network, network.save(tmp_path), options, tokens[50:]) > 35


def test_the_states_of_one_step_have_levels_of_their_own(tmp_path: Path) -> None:
    """Both come in one tensor and leave in one, and the cell is a hundred times as large."""
    network = Network(
        (3, 1, 8),
        """input, h, c = Split<num_outputs = 3>(x)
           all, next_h, next_c = LSTM<hidden_size = 8>(input, w, r, , , h, c)
           y = Concat<axis = 0>(next_h, next_c)""",
        {"w": (1, 32, 8), "r": (1, 32, 8)},
    )
    samples = network.samples(120) * np.array([1, 0.5, 3000], np.float32)[:, None, None]
    options = [*network.calibrated(tmp_path), "--require-integer"]
    np.savez(options[3], x=samples[:100])
    model = network.save(tmp_path)
    actual, expected = outputs(load(model, options), samples[100:]), reference(model, samples[100:])
    assert decibels(actual[:, 0], expected[:, 0]) > 35


def test_a_gate_before_a_pool_stays_integer(tmp_path: Path) -> None:
    network = Network(
        (1, 4, 6, 6), "m = GlobalMaxPool(x)  g = Sigmoid(m)  e = Mul(x, g)  y = GlobalAveragePool(e)"
    )
    assert quality(network, network.save(tmp_path), [*network.calibrated(tmp_path), "--require-integer"]) > 35


CORNERS = {
    "long sum": Network((1, 9000), "y = MatMul(x, w)", {"w": (9000, 4)}),
    "log of softmax": Network(
        (1, 8),
        "a = MatMul(x, w)  big = Mul(a, ten)  p = Softmax(big)  y = Log(p)",
        {"w": (8, 6), "ten": np.array(10, np.float32)},
    ),
    "joined scales": Network(
        (1, 8),
        "a = MatMul(x, w1)  b = MatMul(x, w2)  j = Concat<axis = 1>(a, b)  y = MatMul(j, w3)",
        {
            "w1": (8, 4),
            "w2": 250 * noise(8, 4),
            "w3": noise(8, 3) / np.repeat([1, 250], 4).astype(np.float32)[:, None],
        },
    ),
    "function joined with a large tensor": Network(
        (1, 8),
        "a = MatMul(x, w1)  s = Sigmoid(a)  b = Mul(a, k)  j = Concat<axis = 1>(s, b)  y = MatMul(j, w2)",
        {
            "w1": (8, 4),
            "k": np.array(300, np.float32),
            "w2": noise(8, 3) / np.repeat([1, 3000], 4).astype(np.float32)[:, None],
        },
    ),
    "threshold": Network(
        (1, 8),
        "a = MatMul(x, w)  s = Sigmoid(a)  high = Greater(s, low)  on = Cast<to = 1>(high)  y = Add(on, a)",
        {"w": (8, 6), "low": np.array(0.001, np.float32)},
    ),
}


@pytest.mark.parametrize("scheme", ["int8", "int16"])
@pytest.mark.parametrize("name", CORNERS)
def test_layers_whose_ranges_are_hard(name: str, scheme: str, tmp_path: Path) -> None:
    network = CORNERS[name]
    options = [*network.calibrated(tmp_path, scheme), "--require-integer"]
    assert quality(network, network.save(tmp_path), options) > LEAST_DECIBELS[scheme]


def test_a_class_number_needs_no_float(tmp_path: Path) -> None:
    network = Network((1, 8), "a = MatMul(x, w)  y = ArgMax<axis = 1>(a)", {"w": (8, 5)})
    model, samples = network.save(tmp_path), network.samples(50, seed=1)
    ours = outputs(load(model, [*network.calibrated(tmp_path), "--require-integer"]), samples)
    assert np.mean(ours == reference(model, samples)) >= 0.95


@pytest.mark.parametrize("exempt", ["e_node", "w4", "Softmax"])
def test_an_exempt_layer_stays_float_and_is_named(exempt: str, tmp_path: Path) -> None:
    model, options = CNN.save(tmp_path), [*CNN.calibrated(tmp_path), "--keep-f32", exempt]
    error = onnxcc("compile", model, "-o", tmp_path / "net", *options, "--require-integer", status=4).stderr
    assert ("'y_node'" if exempt == "Softmax" else "'e_node'") in error and "'p_node'" not in error
    assert quality(CNN, model, options) > LEAST_DECIBELS["int8"]


def test_require_integer_judges_any_model(tmp_path: Path) -> None:
    assert "Conv" in onnxcc("compile", DIGITS, "-o", tmp_path / "a", "--require-integer", status=4).stderr
    onnxcc("compile", DIGITS_INT8, "-o", tmp_path / "b", "--require-integer")


@pytest.fixture
def digits(tmp_path: Path) -> list[str | Path]:
    for name in "calibration.npz", "test.npz":
        shutil.copy(ROOT / "examples/quantize" / name, tmp_path)
    test = np.load(tmp_path / "test.npz")
    np.save(tmp_path / "images.npy", test["image"])
    np.save(tmp_path / "one_hot.npy", np.eye(10)[test["digit"]])
    return [DIGITS, "--quantize", "int8", "--calibration", tmp_path / "calibration.npz"]


def test_verify_gives_both_accuracies_and_the_worst_layers(digits: list[str | Path], tmp_path: Path) -> None:
    verdict = report("verify", *digits, "--data", tmp_path / "test.npz", "--labels", "digit")
    accuracy = verdict["accuracy"]
    assert accuracy["samples"] == 297 and accuracy["reference"] == 279 / 297 and accuracy["generated"] > 0.93
    assert verdict["quantization"]["outputs"][0]["decibels"] > 25
    losses = [layer["decibels"] for layer in verdict["quantization"]["layers"]]
    assert len(losses) >= 3 and losses == sorted(losses)
    from_file = report(
        "verify", *digits, "--data", tmp_path / "images.npy", "--labels", tmp_path / "one_hot.npy"
    )
    assert from_file["accuracy"] == accuracy
    assert "297 labels" in onnxcc("verify", *digits, "--labels", tmp_path / "one_hot.npy", status=3).stderr


def test_a_label_that_is_no_class_is_refused(digits: list[str | Path], tmp_path: Path) -> None:
    np.savez(tmp_path / "few.npz", image=np.load(tmp_path / "images.npy")[:2], digit=[1, 10])
    assert (
        "0 to 9"
        in onnxcc("verify", *digits, "--data", tmp_path / "few.npz", "--labels", "digit", status=3).stderr
    )


def test_verify_fails_where_the_calibration_was_unlike_the_data(
    digits: list[str | Path], tmp_path: Path
) -> None:
    onnxcc("verify", *digits)
    onnxcc("verify", *digits, "--atol", "1e-9", status=1)
    np.savez(tmp_path / "calibration.npz", image=np.load(tmp_path / "images.npy") / 100)
    assert not report("verify", *digits, status=1)["quantization"]["ok"]


def test_the_self_test_holds_the_integer_model(tmp_path: Path) -> None:
    np.savez(tmp_path / "golden.npz", x=TCN.samples(2))
    onnxcc(
        "verify", TCN.save(tmp_path), *TCN.calibrated(tmp_path, "int4"), "--selftest", tmp_path / "golden.npz"
    )


def with_value(value: float) -> Array:
    samples = MLP.samples(20)
    samples[7, 0, 2] = value
    return samples


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.ones((20, 31), np.float32), "[1, 31]"),
        (with_value(np.nan), "sample 7: input 'x' holds a NaN"),
        (with_value(np.inf), "an infinity"),
        (np.full((20, 32), 3, np.float32), "every value of 'x' is 3"),
        (np.zeros((0, 32), np.float32), "no samples"),
    ],
)
def test_calibration_data_that_cannot_be_right(samples: Array, cause: str, tmp_path: Path) -> None:
    options = MLP.calibrated(tmp_path)
    np.savez(options[-1], x=samples)
    assert cause in onnxcc("compile", MLP.save(tmp_path), "-o", tmp_path / "net", *options, status=3).stderr


@pytest.mark.parametrize("batch", ["N", "4"])
def test_the_samples_are_cut_to_the_batch(batch: str, tmp_path: Path) -> None:
    model = write_model(tmp_path, f"(float[{batch}, 3] x) => (float[{batch}, 3] y) {{ y = Sigmoid(x) }}")
    np.savez(tmp_path / "data.npz", x=np.linspace(-4, 4, 90, dtype=np.float32).reshape(30, 3))
    function = load(model, ["--quantize", "int8", "--calibration", str(tmp_path / "data.npz")])
    x = np.full((1 if batch == "N" else 4, 3), 3.5, np.float32)
    np.testing.assert_allclose(function(x)[0], 1 / (1 + np.exp(-x)), atol=1e-3)


def test_options_that_do_not_go_together(digits: list[str | Path], tmp_path: Path) -> None:
    for words, cause in [
        (digits[:3], "--calibration"),
        ([DIGITS, *digits[3:]], "--quantize"),
        ([DIGITS_INT8, *digits[1:]], "quantised already"),
        ([*digits, "--keep-f32", "nothing"], "no node"),
    ]:
        assert cause in onnxcc("compile", *words, "-o", tmp_path / "net", status=2).stderr
