"""Models that ask for too much end in a refusal or in code that leaves the work to the run, within 2 GB."""

import resource
import subprocess
from pathlib import Path

import onnx
import pytest

from tests.importer.graphs import compile_in, parse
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
    "strings": (
        parse("g (string[1] x) => (string[] y) <int64[1] n = {100000000}> { y = Expand(x, n) }"),
        "2147483647 elements",
    ),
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


DEEP = {
    "data": graph(chain("OUT = Sin(IN)", DEPTH, "x") + SUM),
    "constants": graph(chain("OUT = Sin(IN)", DEPTH, "one") + SUM),
    "quantised concatenations": graph(
        chain("OUT = Concat<axis=0>(IN, x)", DEPTH, "x") + "q = QuantizeLinear(last, one) y = Cast<to=1>(q)"
    ),
}


@pytest.mark.parametrize("name", DEEP)
def test_a_deep_graph_needs_no_deep_stack(name: str, tmp_path: Path) -> None:
    status, said = compile_under(resource.RLIMIT_STACK, SMALL_STACK, DEEP[name], tmp_path)
    assert status == 0, said


def test_repeats_of_nothing_do_not_nest(tmp_path: Path) -> None:
    model = parse('g (string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern="">(x) }')
    model.graph.node[0].attribute[0].s = b"a" + b"\\Q\\E?" * 100_000
    assert compile_under(resource.RLIMIT_STACK, SMALL_STACK, model, tmp_path)[0] == UNSUPPORTED


def test_a_term_that_squares_itself_forty_times_compiles(tmp_path: Path) -> None:
    squares = " ".join(f"a{k + 1} = Mul(a{k}, a{k})" for k in range(40))
    model = parse(f"g (int32[8] a0) => (int32[1] y) {{ {squares} y = ReduceSum(a40) }}")
    assert compile_in(tmp_path, model)[0] == 0


def test_the_count_of_macs_saturates(tmp_path: Path) -> None:
    loop = """Loop<body = b (int64 i{0}, bool go{0}, float[4,4] a{0}) => (bool on{0}, float[4,4] c{0})
        {{ on{0} = Identity(go{0}) c{0} = {1} }}>(n, true, {2})"""
    nested = loop.format(0, loop.format(1, "MatMul(a1, x)", "a0"), "x")
    model = parse(
        f"g (float[4,4] x) => (float[4,4] y) <int64 n = {{500000000}}, bool true = {{1}}> {{ y = {nested} }}"
    )
    assert "1,000,000,000,000,000,000 in" in compile_in(tmp_path, model)[1]


def test_an_arena_beyond_32_bits_is_refused_for_a_microcontroller(tmp_path: Path) -> None:
    model = parse("g (float[30000,30000] x) => (float[30000,30000] y) { y = Relu(x) }")
    status, said = compile_in(tmp_path, model, "--io=arena", "--target=cortex-m4")
    assert status == UNSUPPORTED and "32-bit" in said
