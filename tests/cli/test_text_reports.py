"""The text reports hold the same facts as the JSON ones, which all other tests read."""

from pathlib import Path

import numpy as np

from tests.cli.commands import DIGITS, DIGITS_INT8, QUICK, numbers_in, onnxcc, report, write_model
from tests.product import CORTEX_M_TOOLS, Need


def test_compile(tmp_path: Path) -> None:
    words = ["compile", DIGITS, "--target=cortex-m4", "-o", "m"]
    text, found = onnxcc(*words, cwd=tmp_path).stdout, report(*words, cwd=tmp_path)
    figures = ["macs", "arena_bytes", "weight_bytes", "estimated_code_bytes", "estimated_cycles"]
    assert {found[key] for key in figures} <= numbers_in(text)
    assert all(port["name"] in text and port["type"] in text for port in found["inputs"] + found["outputs"])
    assert found["c_flags"] in text


def test_inspect() -> None:
    words = ["inspect", DIGITS, "--target=cortex-m4", "--max-ram=10"]
    text, found = onnxcc(*words).stdout, report(*words)
    assert {kernel["live_bytes"] for kernel in found["kernels"]} <= numbers_in(text)
    (blocker,) = found["blockers"]
    assert blocker["problem"] in text and all(line in text for line in blocker["fix"].splitlines())
    assert all(
        "estimate" in line for line in text.splitlines() if found["estimated_cycles"] in numbers_in(line)
    )


def test_bench(need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    words = ["bench", DIGITS_INT8, "--target=cortex-m4", "--mhz=120"]
    text, found = onnxcc(*words).stdout, report(*words)
    assert {found[key] for key in ("instructions", "cycles", "flash_bytes", "ram_bytes")} <= numbers_in(text)
    assert found["tools"] in text
    (time,) = (line for line in text.splitlines() if "MHz" in line)
    assert f"{found['milliseconds']:.3f}" in time and "estimate" in time


def test_verify(tmp_path: Path) -> None:
    """The first sample gives a wrong value, and the second an error code."""
    model = write_model(tmp_path, "(float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    np.savez(tmp_path / "data.npz", x=np.ones((2, 3)), i=[[0], [7]], y=[[2.0], [0.0]], unused=[1])
    words = ["verify", model, *QUICK, "--data", tmp_path / "data.npz"]
    done, found = onnxcc(*words, status=1), report(*words, status=1)
    wrong, refused = found["sets"]
    for fact in wrong["outputs"][0]["mismatch"], refused["failure"]:
        assert fact and fact in done.stdout
    assert found["notes"][0] in done.stderr


def test_run(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(float[2,3] x) => (float[2,3] y) { y = Add(x, x) }")
    np.save(tmp_path / "x.npy", np.arange(6.0).reshape(2, 3))
    assert "[0, 2, 4, 6, 8, 10]" in onnxcc("run", model, *QUICK, "--data", tmp_path / "x.npy").stdout
