"""The targets avr and riscv32, in their simulators."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli import commands
from tests.cli.commands import DIGITS, DIGITS_INT8
from tests.layers import noise, with_weights
from tests.product import ROOT, STRICT_C99, TABLE, TONE, TONE_STATES, Failed, Need, run

TOOLS = {"avr": ("avr-gcc", "simavr"), "riscv32": ("riscv64-unknown-elf-gcc", "qemu-system-riscv32")}


@pytest.mark.parametrize("target", TOOLS)
@pytest.mark.parametrize(
    "words",
    [
        [DIGITS],
        [DIGITS_INT8, "--optimize=ram", "--io=arena"],
        [DIGITS, "--weight-type=f16"],
        [DIGITS, "--quantize=int4", f"--calibration={ROOT}/examples/quantize/calibration.npz"],
        [TABLE, "--data", TABLE.with_name("rows.csv"), "--selftest", TABLE.with_name("rows.csv")],
        [TONE, *TONE_STATES],
    ],
    ids=["f32", "int8", "f16", "int4", "table", "state"],
)
def test_verify(target: str, words: list[str | Path], need: Need) -> None:
    need(*TOOLS[target])
    data = [] if "--data" in words or words[0] == TONE else ["--data", Path(words[0]).parent]
    commands.onnxcc("verify", *words, *data, "--target", target)


@pytest.mark.parametrize(("target", "unit"), [("avr", "cycles"), ("riscv32", "instructions")])
def test_bench(target: str, unit: str, need: Need) -> None:
    need(*TOOLS[target])
    report = commands.report("bench", DIGITS_INT8, "--target", target)
    assert report["macs"] < report[unit] < 200 * report["macs"]
    assert sum(kernel[unit] for kernel in report["kernels"]) == pytest.approx(report[unit], rel=0.05)
    assert (
        report["weight_bytes"] < report["flash_bytes"] and report["arena_bytes"] < report["ram_bytes"] < 2048
    )
    assert 0 < report["stack_bytes"] <= report["estimated_stack_bytes"] < 1024


def test_integer_blocks_fit_the_few_registers_of_an_avr(tmp_path: Path, need: Need) -> None:
    need(*TOOLS["avr"])
    model = with_weights(
        """(float[2,32] x) => (float[2,4] y) {
            y = com.microsoft.MatMulNBits<
                K=32, N=4, bits=4, block_size=16, accuracy_level=4>(x, w, scales) }""",
        w=np.random.default_rng(0).integers(0, 256, (4, 2, 8), np.uint8),
        scales=noise(8),
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    commands.onnxcc("verify", commands.saved(model, tmp_path), "--target=avr")


def test_what_an_avr_lacks(tmp_path: Path, need: Need) -> None:
    """Functions that its library has not, and integers beyond its `int`."""
    need(*TOOLS["avr"])
    model = with_weights(
        """(float[12] x, int32[12] n) => (float[12] a, float[12] b, float[12] c, float[12] d,
            float[12] e, float[12] f, int32[12] chosen, int64[12] whole) {
        a = Asinh(x) b = Acosh(x) c = Atanh(x) d = Softplus(x) e = Elu(x) f = Erf(x)
        odd = Cast<to=9>(n) pick = Where(odd, large, small) chosen = Mul(pick, large)
        whole = Cast<to=7>(x) }""",
        large=np.int32(30_000),
        small=np.int32(-20_000),
    )
    x = np.float32([-1e6, -30, -1, -0.5, -1e-5, 0, 1e-4, 0.9, 1, 1.001, 70, 5e9])
    np.savez(tmp_path / "data.npz", x=x, n=np.arange(12, dtype=np.int32) % 2)
    commands.onnxcc(
        "verify", commands.saved(model, tmp_path), "--target=avr", "--data", tmp_path / "data.npz"
    )


def test_constants_in_a_loop_are_read_from_flash(tmp_path: Path, need: Need) -> None:
    need(*TOOLS["avr"])
    model = with_weights(
        "(float[3,1,4] x) => (float[3,1,1,5] y) { y = LSTM<hidden_size=5>(x, w, r) }",
        w=noise(1, 20, 4),
        r=noise(1, 20, 5),
    )
    commands.onnxcc("verify", commands.saved(model, tmp_path), "--target=avr")


def test_more_samples_than_the_simulated_flash_holds(tmp_path: Path, need: Need) -> None:
    need(*TOOLS["avr"])
    path = commands.write_model(tmp_path, "(float[1,500] x) => (float[1,1] y) { y = ReduceMax(x) }")
    np.save(tmp_path / "x.npy", noise(30, 500))
    assert len(commands.report("verify", path, "--target=avr", "--data", tmp_path / "x.npy")["sets"]) == 30


def test_doubles_are_refused_or_stop_the_build(tmp_path: Path, need: Need) -> None:
    path = commands.write_model(tmp_path, "(double[2] x) => (double[2] y) { y = Neg(x) }")
    assert (
        "have 32 bits"
        in commands.onnxcc("compile", path, "--target=avr", "-o", tmp_path / "m", status=4).stderr
    )
    need("avr-gcc")
    commands.onnxcc("compile", path, "--target=generic", "-o", tmp_path / "m")
    with pytest.raises(Failed, match="doubles of 64 bits"):
        run("avr-gcc", "-mmcu=atmega328p", *STRICT_C99, "-fsyntax-only", tmp_path / "m.c")


def test_weights_beyond_the_addresses_of_an_avr(tmp_path: Path) -> None:
    model: onnx.ModelProto = with_weights(
        "(float[1,100] x) => (float[1,100] y) { y = MatMul(x, w) }", w=noise(100, 100)
    )
    said = commands.onnxcc(
        "compile", commands.saved(model, tmp_path), "--target=avr", "-o", tmp_path / "m", status=4
    )
    assert "16-bit addresses" in said.stderr
