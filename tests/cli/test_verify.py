"""`verify`, `run` and `bench`, on this machine and on the emulated boards."""

import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, error_codes, onnxcc, report, write_model
from tests.product import CORTEX_M_TOOLS, Need
from tests.wild import reads_stale_memory

DOUBLE = "(float[2,3] x) => (float[2,3] y) { y = Add(x, x) }"
X = np.arange(6.0).reshape(2, 3)


def faulty_compiler(folder: Path, macro: str) -> list[str]:
    """Options under which each kernel is followed by the statement `macro`."""
    (folder / "fault.h").write_text(f"#define MODEL_KERNEL_END(k) {macro}\n")
    return ["--cc", shlex.join(["cc", "-w", "-include", str(folder / "fault.h")]), "--target", "generic"]


def test_golden_data_beside_the_model() -> None:
    found = report("verify", DIGITS)
    assert [(s["ok"], s["reference"]) for s in found["sets"]] == [(True, "golden")] * 3
    output = found["sets"][0]["outputs"][0]
    assert (
        output["rms_error"] <= output["max_error"] < 1e-5
        and output["cosine"] > 0.9999
        and output["top1"] == 1
    )


def test_a_wrong_value_is_named_and_tolerances_apply(tmp_path: Path) -> None:
    golden = 2 * X
    golden[1, 2] = 10.25
    np.savez_compressed(tmp_path / "data.npz", x=np.asfortranarray(X), y=golden)
    words: list[str | Path] = ["verify", write_model(tmp_path, DOUBLE), "--data", tmp_path / "data.npz"]
    (output,) = report(*words, status=1)["sets"][0]["outputs"]
    assert output["max_error"] == 0.25 and "[1, 2]" in output["mismatch"] and "10.25" in output["mismatch"]
    onnxcc(*words, "--atol", "0.3")


def test_samples_along_a_leading_axis(tmp_path: Path) -> None:
    samples = np.stack([X, -X, X + 1])
    np.save(tmp_path / "x.npy", samples)
    np.save(tmp_path / "y.npy", 2 * samples)
    found = report("verify", write_model(tmp_path, DOUBLE), "--data", tmp_path / "x.npy", tmp_path / "y.npy")
    assert [s["reference"] for s in found["sets"]] == ["golden"] * 3


def test_without_data_the_evaluator_is_the_reference(tmp_path: Path) -> None:
    assert [s["reference"] for s in report("verify", write_model(tmp_path, DOUBLE))["sets"]] == ["evaluator"]


def test_onnx_runtime_as_the_reference() -> None:
    environment = os.environ | {"ONNXCC_PYTHON": sys.executable}
    found = report("verify", DIGITS, "--reference", "onnxruntime", "--per-node", env=environment)
    assert found["sets"][0]["reference"] == "onnxruntime"
    assert found["per_node"]["tensors"] == 7 and found["per_node"]["first"] is None


def test_per_node_names_the_first_tensor_that_diverges(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(double[8] x) => (double[8] y) { a = Neg(x) b = Atan(a) y = Abs(b) }")
    found = report("verify", model, "--per-node", "--cc", "cc -w -Datan=tanh -fno-builtin", status=1)
    assert found["per_node"]["first"]["name"] == "b" and found["per_node"]["node"].startswith("Atan")


def test_per_node_is_free_of_budgets_and_keeps_off_regions() -> None:
    tight = "--target=generic", "--io=arena", "--max-ram=2K"
    assert report("verify", DIGITS, "--per-node", *tight)["per_node"]["first"] is None
    assert "regions" in onnxcc("verify", DIGITS, "--per-node", "--backend=onnx,match=Conv", status=2).stderr


def test_an_error_code_is_named(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    np.savez(tmp_path / "data.npz", x=X[0], i=[7], y=[0.0])
    found = report("verify", model, "--data", tmp_path / "data.npz", status=1)
    assert error_codes(found) == {"MODEL_ERR_INDEX"}


def test_an_overrun_is_caught(tmp_path: Path) -> None:
    options = faulty_compiler(tmp_path, "((char*)arena)[MODEL_ARENA_BYTES] = 0")
    assert "arena" in report("verify", DIGITS, *options, status=1)["sets"][0]["failure"]


def test_a_read_of_stale_memory_is_caught(tmp_path: Path) -> None:
    """The tests on wild values depend on this finding."""
    model = write_model(tmp_path, "(float[4,4] x) => (float[4,4] y) { a = MatMul(x, x) y = MatMul(a, a) }")
    skipping_the_first = "-DMODEL_KERNEL_BEGIN(k)=if (k > 0) {", "-DMODEL_KERNEL_END(k)=}"
    cc = shlex.join(["cc", "-O0", "-w", *skipping_the_first])
    (output,) = report("verify", model, "--target=generic", "--cc", cc, status=1)["sets"][0]["outputs"]
    assert reads_stale_memory(output)


def test_failing_tools() -> None:
    assert "no-such-cc" in onnxcc("verify", DIGITS, "--cc", "no-such-cc", status=6).stderr
    assert "false failed" in onnxcc("verify", DIGITS, "--run", "false", status=6).stderr
    missing = onnxcc("bench", DIGITS, "--target", "cortex-m4", status=6, env={"PATH": "/nowhere"})
    assert "apt install gcc-arm-none-eabi" in missing.stderr


def test_bench_times_each_kernel() -> None:
    found = report("bench", DIGITS, "--seconds", "0.05", "--io", "arena")
    assert all(kernel["calls"] == 1 for kernel in found["kernels"])
    assert 0.3 < sum(kernel["nanoseconds"] for kernel in found["kernels"]) / found["nanoseconds"] < 3


@pytest.mark.parametrize("core", [f"cortex-m{number}" for number in (0, 3, 4, 7, 33, 55)])
def test_on_a_board(core: str, need: Need) -> None:
    need(*CORTEX_M_TOOLS, "clang")
    board = report("verify", DIGITS_INT8, "--target", core, "--io", "arena")["board"]
    assert board["instructions"] > board["macs"] / 16
    assert sum(kernel["instructions"] for kernel in board["kernels"]) == pytest.approx(
        board["instructions"], 0.1
    )
    assert board["flash_bytes"] > board["weight_bytes"]
    assert 0 < board["stack_bytes"] < 2048
    assert board["ram_bytes"] >= board["arena_bytes"] + board["stack_bytes"]


@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m55"])
def test_a_board_holds_megabytes(core: str, need: Need, tmp_path: Path) -> None:
    need(*CORTEX_M_TOOLS, "clang")
    model = write_model(
        tmp_path, "(double[700000] x) => (double[2] y) <int64[2] i = {0, -1}> { y = Gather(x, i) }"
    )
    assert report("verify", model, "--target", core)["board"]["ram_bytes"] > 5_600_000
