"""`--weight-type`, `--activation-type`, and the conversions that they rest on."""

import re
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, QUICK, onnxcc, report, saved, write_model
from tests.layers import noise, save_model, with_weights
from tests.product import CORTEX_M_TOOLS, Need, in_corpus, run

MACHINES = {
    "generic": ["--target=generic"],
    "host": [],
    "avx2": ["--target=x86-avx2"],
    "avx2 without f16c": ["--target=x86-avx2", "--cc=cc -march=x86-64 -mavx2 -mfma"],
    "portable vectors": ["--target=arm-neon", "--cc=tcc"],
    "neon": ["--target=arm-neon", "--cc=aarch64-linux-gnu-gcc -static", "--run=qemu-aarch64"],
    "m4": ["--target=cortex-m4"],
    "m55": ["--target=cortex-m55"],
}
TOOLS = ["tcc", "clang", "aarch64-linux-gnu-gcc", "qemu-aarch64", *CORTEX_M_TOOLS]
HALVES = ["--weight-type=f16", "--activation-type=f16"]


@pytest.mark.parametrize("machine", MACHINES)
def test_conversions_are_exact(machine: str, tmp_path: Path, need: Need) -> None:
    """Codes of every exponent, the ties between neighbours, and the floats on both sides of each tie."""
    need(*TOOLS)
    if "avx2" in machine and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this machine has no AVX2")
    codes = np.unique(
        np.concatenate([np.arange(start, 1 << 16, step) for start, step in ((0, 61), (0, 128), (127, 128))])
    )
    floats: list[Any] = [np.array([65519.996, 65520, 1e-45, 3.4028235e38], np.float32)]
    with np.errstate(all="ignore"):
        for half in (np.float16, ml_dtypes.bfloat16):
            low, high = ((codes + k).astype(np.uint16).view(half).astype(np.float32) for k in (0, 1))
            tie = low / 2 + high / 2
            floats += [low, tie, np.nextafter(tie, low), np.nextafter(tie, high)]
        x = np.concatenate(floats)
        f16, bf16 = (x.astype(half).astype(np.float32) for half in (np.float16, ml_dtypes.bfloat16))
        np.savez(tmp_path / "data", x=x, given=f16.astype(np.float16), a=f16, b=bf16, c=f16)
    graph = """(float[N] x, float16[N] given) => (float[N] a, float[N] b, float[N] c) {
        f16 = Cast<to = 10>(x)
        a = Cast<to = 1>(f16)
        bf16 = Cast<to = 16>(x)
        b = Cast<to = 1>(bf16)
        c = Cast<to = 1>(given)
    }"""
    exact = ["--atol=0", "--rtol=0", "--data", str(tmp_path / "data.npz")]
    onnxcc("verify", write_model(tmp_path, graph), *exact, *MACHINES[machine])


@pytest.mark.parametrize(
    ("machine", "half"), [("host", "f16"), ("generic", "bf16"), ("neon", "f16"), ("m55", "f16")]
)
def test_verify_shows_the_cost(machine: str, half: str, need: Need) -> None:
    need(*TOOLS)
    verdict = report(
        "verify", DIGITS, f"--weight-type={half}", f"--activation-type={half}", *MACHINES[machine]
    )
    outputs = [one["outputs"][0] for one in verdict["sets"]]
    assert 1e-7 < max(output["max_error"] for output in outputs) < (0.002 if half == "f16" else 0.02)
    assert all(output["top1"] == 1 for output in outputs)
    assert any(half in note for note in verdict["notes"])


def object_bytes(model: Path, folder: Path, *options: str) -> int:
    flags = report("compile", model, "-o", folder / "net", *options)["c_flags"].split()
    run("cc", "-O2", *flags, "-c", folder / "net.c", "-o", folder / "net.o")
    return (folder / "net.o").stat().st_size


def test_flash_halves(tmp_path: Path) -> None:
    model = in_corpus("tiny_ad_f32")
    assert object_bytes(model, tmp_path, "--weight-type=f16") <= 0.55 * object_bytes(model, tmp_path)


@pytest.mark.parametrize("target", ["x86-avx2", "x86-avx512", "arm-neon", "cortex-m4"])
def test_weights_widen_inside_the_same_kernels(target: str) -> None:
    options = ["--target", target, "--disable-pass=staging"]  # Smaller weights are staged more readily.
    full, half = (report("inspect", DIGITS, *options, *more) for more in ([], ["--weight-type=f16"]))
    assert half["weight_bytes"] < 0.55 * full["weight_bytes"]
    assert half["arena_bytes"] == full["arena_bytes"] and len(half["kernels"]) == len(full["kernels"])


@pytest.mark.parametrize("target", ["x86-avx2", "x86-avx512", "arm-neon"])
def test_conversions_are_vectorised(target: str, tmp_path: Path) -> None:
    onnxcc("compile", DIGITS, "--target", target, *HALVES, "-o", tmp_path / "net")
    kernels = (tmp_path / "net.c").read_text().split("KERNEL void", 1)[1]
    assert re.search(r"f32x\d+_load_f16\(", kernels) and re.search(r"i32x\d+_to_f16\(", kernels)
    assert "f16_from_f32" not in kernels


def test_weights_inside_a_loop(tmp_path: Path) -> None:
    graph = """(float[9,1,8] x) => (float[9,2,1,16] y) {
        y = GRU<hidden_size = 16, direction = "bidirectional">(x, w, r)
    }"""
    model = saved(with_weights(graph, w=noise(2, 48, 8) / 3, r=noise(2, 48, 16) / 4), tmp_path)
    assert report("inspect", model, "--target=generic", *HALVES)["weight_bytes"] < 0.6 * 4 * 2 * 48 * 24
    onnxcc("verify", model, *QUICK, *HALVES)


def kernel_of(found: Any, node: str) -> Any:
    return next(k for k in found["kernels"] if node in [origin["name"] for origin in k["nodes"]])


@pytest.mark.parametrize("name", ["conv2", "Conv", "conv2_weight"])
def test_exemptions(name: str) -> None:
    found = report("inspect", DIGITS, "--target=generic", *HALVES, "--keep-f32", name)
    assert kernel_of(found, "conv2")["weight_bytes"] >= 4 * 16 * 72
    assert kernel_of(found, "dense")["weight_bytes"] < 3 * 10 * 256
    assert ("f16" in kernel_of(found, "conv2")["shapes"]) == (name == "conv2_weight")


def test_sensitive_operators_keep_32_bits() -> None:
    found = report("inspect", DIGITS, "--target=generic", "--activation-type=f16")
    assert re.fullmatch(r"f16\[.*\] -> f32\[.*\]", kernel_of(found, "dense")["shapes"])  # Softmax reads it.


STEEP = np.float32(10.0) ** np.arange(0, -8, -1, np.float32)
# For each, the weight's factor and the input's.
RANGES = {
    "too large": (1e6, 1),
    "too small": (1e-7, 1),
    "small output channels": (STEEP, 1),
    "small weights for large inputs": (STEEP[:, None], 1 / STEEP),
}


@pytest.mark.parametrize("name", RANGES)
def test_weights_out_of_range_keep_their_precision(name: str, tmp_path: Path) -> None:
    w, x = (np.float32(factor) * (1 + np.abs(noise(8, 8))) for factor in RANGES[name])
    model = saved(with_weights("(float[8,8] x) => (float[8,8] y) { y = MatMul(x, w) }", w=w), tmp_path)
    np.savez(tmp_path / "data.npz", x=x, y=x @ w)
    options = ["--weight-type=f16", "--target=generic"]
    onnxcc("verify", model, *options, "--data", tmp_path / "data.npz", "--atol=0", "--rtol=0.001")
    assert report("inspect", model, *options)["weight_bytes"] <= 2 * 64 + 4 * 8


def test_small_rows_of_an_embedding_keep_their_precision(tmp_path: Path) -> None:
    table, ids = STEEP[:, None] * noise(8, 16), np.arange(8)
    graph = "(int64[8] ids) => (float[8,16] y) { y = Gather(table, ids) }"
    np.savez(tmp_path / "data.npz", ids=ids, y=table)
    exact = ["--data", str(tmp_path / "data.npz"), "--atol=0", "--rtol=0.001"]
    onnxcc("verify", saved(with_weights(graph, table=table), tmp_path), "--weight-type=f16", *exact)


def test_branches_may_share_a_weight(tmp_path: Path) -> None:
    branch = "() => (float[2, 8] {0}) {{ {0} = MatMul({1}, w) }}"
    graph = f"""(float[2, 8] x, float[2, 8] z, bool c) => (float[2, 8] y) {{
        t = If (c) <then_branch = one {branch.format("a", "x")}, else_branch = two {branch.format("b", "z")}>
        y = MatMul(t, w) }}"""
    onnxcc("verify", save_model(tmp_path, graph, w=(8, 8)), *HALVES, "--target=generic", "--verify-passes")


def test_nothing_is_ignored_in_silence(tmp_path: Path) -> None:
    lone = write_model(tmp_path, "(float[4] x) => (float[4] y) { y = Neg(x) }")
    assert "no f32 tensor" in report("inspect", lone, "--activation-type=f16")["notes"][0]
    assert "outside code" in report("inspect", DIGITS, "--weight-type=f16", "--backend=cblas")["notes"][0]
    assert "no f32 weights" in report("inspect", DIGITS_INT8, "--weight-type=f16")["notes"][0]
    assert (
        "replaceable"
        in report("inspect", DIGITS, "--weight-type=f16", "--replaceable=dense_weight")["notes"][0]
    )
    assert "did you mean 'dense'" in onnxcc("inspect", DIGITS, *HALVES, "--keep-f32=dens", status=2).stderr
    assert "goes with" in onnxcc("inspect", DIGITS, "--keep-f32=dense", status=2).stderr


def test_much_read_halves_are_widened_once_unless_memory_comes_first(tmp_path: Path) -> None:
    def arena(model: Path, *options: str) -> int:
        return report("inspect", model, "--target=x86", *options)["arena_bytes"]

    graph = "(float16[40,64] x) => (float16[40,160] y) { y = MatMul(x, w) }"
    x, w = noise(40, 64).astype(np.float16), noise(64, 160).astype(np.float16)
    halves = saved(with_weights(graph, w=w), tmp_path)
    assert (arena(halves), arena(halves, "--optimize=ram")) == (40 * 64 * 4, 0)
    np.savez(tmp_path / "data.npz", x=x, y=(x.astype(np.float32) @ w.astype(np.float32)).astype(np.float16))
    onnxcc("verify", halves, "--data", tmp_path / "data.npz")

    graph = "(float[40,64] x) => (float[40,160] y) { a = MatMul(x, v)  r = Relu(a)  y = MatMul(r, w) }"
    floats = save_model(tmp_path, graph, v=(64, 64), w=(64, 160))
    assert arena(floats, "--activation-type=f16") == 40 * 64 * 2
