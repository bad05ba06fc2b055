"""Budgets, pools, and the tensors that share memory."""

import re
from pathlib import Path
from typing import Any

import onnx
import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, numbers_in, onnxcc, report, write_model
from tests.memory.networks import Network
from tests.product import code_of

M4 = "--target", "cortex-m4", "--io", "arena"
UNOPTIMISED = "--cc", "cc -O0"


def grouped(found: Any) -> int:
    """How many kernels run in the bands of a chain, or in the tiles of a group over independent rows."""
    return sum(bool(re.search(r"band|in \d+ tiles", kernel["schedule"])) for kernel in found["kernels"])


def test_the_least_ram_that_a_refusal_names_is_reachable(tmp_path: Path) -> None:
    refusal = onnxcc("compile", DIGITS, "-o", tmp_path / "m", *M4, "--max-ram", "100", status=5).stderr
    least = report("inspect", DIGITS, *M4, "--optimize", "ram")["arena_bytes"]
    assert least in numbers_in(refusal)
    assert "dense" in refusal, "it should name the tensors that are live at the peak"
    assert "stack" in refusal, "it should say what the budget leaves out"
    assert not list(tmp_path.iterdir())
    assert report("inspect", DIGITS, *M4, "--max-ram", str(least))["arena_bytes"] == least
    assert least < report("inspect", DIGITS, *M4)["arena_bytes"]


@pytest.mark.parametrize("target", ["cortex-m4", "x86-avx2"])
def test_ample_budgets_change_nothing(target: str, tmp_path: Path) -> None:
    onnxcc("compile", DIGITS, "-o", tmp_path / "a/m", "--target", target)
    onnxcc(
        "compile",
        DIGITS,
        "-o",
        tmp_path / "b/m",
        "--target",
        target,
        "--max-ram",
        "1M",
        "--max-flash",
        "1.5MB",
    )
    assert code_of(tmp_path / "a/m.c") == code_of(tmp_path / "b/m.c")


def test_a_flash_budget_gives_up_only_the_code_that_it_must(tmp_path: Path) -> None:
    def flash(*options: str) -> int:
        found = report("inspect", DIGITS_INT8, *M4, *options)
        return found["weight_bytes"] + found["estimated_code_bytes"]

    refusal = onnxcc("compile", DIGITS_INT8, "-o", tmp_path / "m", *M4, "--max-flash", "1K", status=5).stderr
    least, most = flash("--max-flash", "1K"), flash("--max-flash", "1M")
    assert least in numbers_in(refusal)
    onnxcc("compile", DIGITS_INT8, "-o", tmp_path / "m", *M4, "--max-flash", str(least))
    assert flash("--max-flash", str(least)) == least
    assert least < flash("--max-flash", str(most - 1)) < most
    onnxcc("verify", DIGITS_INT8, *M4, *UNOPTIMISED, "--max-flash", str(most - 1))


@pytest.mark.parametrize("options", [(), ("--io", "arena", "--weights", "file", "--selftest", DIGITS.parent)])
def test_each_pool_is_an_arena(options: tuple[str, ...], tmp_path: Path) -> None:
    options += ("--target", "generic", "--pool", "sram=64K:2", "--pool", "DTCM=1500:1")
    sram, dtcm = report("compile", DIGITS, "-o", tmp_path / "m", *options)["pools"]
    assert 0 < dtcm["arena_bytes"] <= 1500 < sram["arena_bytes"]
    header = (tmp_path / "m.h").read_text()
    assert f"#define M_ARENA_DTCM_BYTES {dtcm['arena_bytes']}\n" in header
    assert "int m_run(void *arena_sram, void *arena_dtcm," in " ".join(header.split())
    onnxcc("verify", DIGITS, *UNOPTIMISED, *options)


def test_pools_that_are_too_small_are_refused(tmp_path: Path) -> None:
    pools = "--pool", "a=100", "--pool", "b=200"
    assert "pools" in onnxcc("compile", DIGITS, "-o", tmp_path / "m", *pools, status=5).stderr


@pytest.mark.parametrize(
    "words",
    [
        "--max-ram much",
        "--max-flash=-1K",
        "--pool a",
        "--pool a-b=1K",
        "--pool a=1K:slow",
        "--pool a=1K --pool A=2K",
    ],
)
def test_wrong_sizes_and_pools(words: str, tmp_path: Path) -> None:
    onnxcc("compile", DIGITS, "-o", tmp_path / "m", *words.split(), status=2)


def pooled(x: str) -> str:
    return f"MaxPool <kernel_shape = [3], pads = [1, 1]> ({x})"


def test_concat_is_written_in_place(tmp_path: Path) -> None:
    graph = f"""(float[1, 4, 64] x) => (float[1, 8, 64] y) {{
        a = {pooled("x")}
        b = {pooled("a")}
        y = Concat <axis = 1> (a, b) }}"""
    found = report("inspect", write_model(tmp_path, graph))
    assert (found["arena_bytes"], len(found["kernels"])) == (0, 2)


def test_branches_share_space_and_a_slice_is_a_view(tmp_path: Path) -> None:
    def branch(name: str, op: str) -> str:
        return f"""{name} () => (float[1, 32, 64] {name}_out) {{
            {name}_a = {op} <kernel_shape = [3], pads = [1, 1]> (part)
            {name}_out = {pooled(name + "_a")} }}"""

    graph = f"""(float[2, 32, 64] x, bool c) => (float[1, 32, 64] y)
        <int64[1] one = {{1}}, int64[1] two = {{2}}> {{
        part = Slice(x, one, two)
        y = If (c) <then_branch = {branch("first", "MaxPool")},
                    else_branch = {branch("second", "AveragePool")}> }}"""
    model = write_model(tmp_path, graph)
    assert report("inspect", model)["arena_bytes"] == 32 * 64 * 4
    assert report("inspect", model, "--optimize", "ram")["arena_bytes"] == 64 * 4
    for goal in ("speed", "ram"):
        onnxcc("verify", model, "--reference", "evaluator", *UNOPTIMISED, "--optimize", goal)


def test_chains_run_inside_loops(tmp_path: Path) -> None:
    graph = f"""(float[1, 32, 64] x) => (float[1, 32, 64] y) <int64 trips = {{3}}> {{
        y = Loop (trips, , x) <body = body (int64 k, bool go, float[1, 32, 64] s)
                                         => (bool on, float[1, 32, 64] t) {{
            on = Identity(go)
            a = {pooled("s")}
            b = {pooled("a")}
            t = {pooled("b")} }}> }}"""
    model = write_model(tmp_path, graph)
    assert grouped(report("inspect", model, "--optimize", "ram")) > 0
    onnxcc("verify", model, "--reference", "evaluator", *UNOPTIMISED, "--optimize", "ram")


def test_speed_chains_only_what_would_leave_the_cache(tmp_path: Path) -> None:
    def bottleneck(size: int) -> Path:
        net = Network(0)
        wide = net.conv(net.input(4, size, size), 48, 1)
        net.output(net.conv(net.conv(wide, 48, group=48), 4, 1))
        onnx.save(net.model(), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    assert grouped(report("inspect", bottleneck(16), "--target", "generic")) == 0
    model = bottleneck(64)
    assert grouped(report("inspect", model, "--target", "generic")) >= 2
    assert grouped(report("inspect", model, "--target", "generic", "--disable-pass", "chains")) == 0
    onnxcc("verify", model, "--reference", "evaluator", *UNOPTIMISED, "--target", "generic")


def test_a_band_holds_whole_tiles_of_a_winograd_layer(tmp_path: Path) -> None:
    net = Network(0)
    net.output(net.conv(net.conv(net.conv(net.input(2, 510, 64), 32), 32), 2))
    model = tmp_path / "model.onnx"
    onnx.save(net.model(), model)
    printed = onnxcc("inspect", model, "--target=x86-avx2", "--print-after=chains").stderr
    transform = re.search(
        r"\[128, 6, 6, 16, 32\].*\n(?:.*\n)*?.*\[1, 510, 64, 32\]: \d+ bands of (\d+)", printed
    )
    assert transform and int(transform[1]) % 4 == 0, printed
    onnxcc("verify", model, "--reference", "evaluator", "--target=x86-avx2")
