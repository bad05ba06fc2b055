"""Models that ask for too much end in a refusal or in code that leaves the work to the run, within 2 GB."""

import resource
import subprocess
from pathlib import Path

import onnx
import pytest

from tests.importer.graphs import parse
from tests.importer.test_files import calling
from tests.product import ONNXCC

UNSUPPORTED = 4
DEPTH = 2500
SMALL_STACK = 256 << 10  # A hundred bytes for each node, were there a recursion over them.


def graph(body: str, constants: str = "") -> onnx.ModelProto:
    return parse(f"g (float[2] x) => (float[] y) <float[1] one = {{1}} {constants}> {{ {body} }}")


def chain(step: str, count: int, first: str) -> str:
    """Leads from `first` to `last`, by steps from IN to OUT."""
    names = [first, *(f"t{k}" for k in range(count - 1)), "last"]
    return " ".join(step.replace("IN", a).replace("OUT", b) for a, b in zip(names, names[1:], strict=False))


def compile_under(limit: int, size: int, model: onnx.ModelProto, folder: Path) -> tuple[int, str]:
    onnx.save(model, folder / "m.onnx")
    done = subprocess.run(
        [ONNXCC, "compile", folder / "m.onnx", "-o", folder / "m"],
        capture_output=True,
        text=True,
        timeout=600,
        preexec_fn=lambda: resource.setrlimit(limit, (size, size)),
    )
    return done.returncode, done.stderr


SUM = "s = ReduceSum(last) y = Add(x, s)"
ENDLESS = """last = Loop<body = b (int64 i, bool go, float[1] a) => (bool on, float[1] c)
    { on = Identity(go) c = Sin(a) }>(trips, true, one)"""
EXCESSES = {
    "nodes": (calling(40, "a = NEXT(x) y = NEXT(a)"), "500000 nodes"),
    "nesting": (calling(100, "y = NEXT(x)"), "64 deep"),
    "rank": (graph(chain("OUT = Unsqueeze(IN, z)", 40, "x") + SUM, ", int64[1] z = {0}"), "limit of 32"),
    "elements": (graph("y = Expand(x, n)", ", int64[3] n = {65536, 65536, 2}"), "2147483647 elements"),
    "doubled constant": (graph(chain("OUT = Concat<axis=0>(IN, IN)", 29, "one") + SUM), ""),
    "large constant": (graph("a = Expand(one, n) last = Sin(a)" + SUM, ", int64[1] n = {2000000000}"), ""),
    "costly constant": (
        graph("a = Expand(one, n) last = MatMul(a, a)" + SUM, ", int64[2] n = {30000, 30000}"),
        "",
    ),
    "endless constant": (graph(ENDLESS + SUM, ", int64 trips = {2000000000}, bool true = {1}"), ""),
}


@pytest.mark.parametrize("name", EXCESSES)
def test_excess(name: str, tmp_path: Path) -> None:
    model, complaint = EXCESSES[name]
    status, said = compile_under(resource.RLIMIT_AS, 2 << 30, model, tmp_path)
    assert status == (UNSUPPORTED if complaint else 0) and complaint in said, said
    assert complaint or (tmp_path / "m.c").stat().st_size < 20_000_000


@pytest.mark.parametrize("first", ["x", "one"])
def test_a_deep_graph_needs_no_deep_stack(first: str, tmp_path: Path) -> None:
    model = graph(chain("OUT = Sin(IN)", DEPTH, first) + SUM)
    status, said = compile_under(resource.RLIMIT_STACK, SMALL_STACK, model, tmp_path)
    assert status == 0, said
