"""Random operators: their generator is state, and no two draws repeat each other."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

import onnxcc
import onnxcc.backend
from tests.cli.commands import QUICK, report, saved
from tests.cli.commands import onnxcc as command
from tests.importer.graphs import parse
from tests.layers import noise
from tests.operators.oracle import Array
from tests.product import build_program, run

COUNT = 2000
DRAW = f"RandomUniform<shape=[{COUNT}], seed=3.0>()"
NOISY = "g (float[2,8] x) => (float[2,8] y) { n = RandomNormalLike(x) y = Add(x, n) }"
FUNCTION = f"""<domain: "local", opset_import: ["": 20]> Draw () => (r) {{ r = {DRAW} }}"""


def loaded(text: str, **options: Any) -> Any:
    return onnxcc.compile(parse(text), target="generic", **options).load("cc -O1")


def loop(trips: str, draw: str, result: str = "y") -> str:
    return f"""{result} = Loop({trips}, "")
        <body = b (int64 i_{result}, bool c_{result}) => (bool c_{result}, float[] r_{result}) {{
            {draw.replace("$", f"r_{result}")} }}>"""


def expect_independent(rows: Array) -> None:
    """Each row is uniform, and uncorrelated with every other. The bounds are five standard errors."""
    assert np.abs(rows.mean(axis=1) - 0.5).max() < 5 * np.sqrt(1 / 12 / COUNT)
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 5 / np.sqrt(COUNT)


BRANCHES = f"""odd = Mod(i_y, two) is_odd = Cast<to=9>(odd)
    $ = If(is_odd) <then_branch = t () => (float[] p) {{ p = {DRAW} }},
                    else_branch = e () => (float[] p) {{ p = {DRAW} }}>"""
EACH = f"body = b (float[] item) => (float[] r) {{ r = {DRAW} }}"
JOIN = "y = ConcatFromSequence<axis=0>(mapped)"
FOUR_DRAWS = {
    "equal nodes": " ".join(f"{r} = {DRAW}" for r in "abcd") + " y = Concat<axis=0>(a, b, c, d)",
    "function calls": " ".join(f"{r} = local.Draw()" for r in "abcd") + " y = Concat<axis=0>(a, b, c, d)",
    "loop": loop("four", f"$ = {DRAW}"),
    "loop of run-time length": loop("n", "$ = local.Draw()"),
    "nested loops": loop("two", loop("two", f"$ = {DRAW}", "r_y")),
    "unrolled loop": f"""y = Loop(four, "", none)
        <body = b (int64 i, bool c, float[] v) => (bool c, float[] w) {{
            r = {DRAW} w = Concat<axis=0>(v, r) }}>""",
    "branches": loop("four", BRANCHES),
    "scan": f"y = Scan(x) <num_scan_inputs = 1, {EACH}>",
    "map of a list": f"s = SequenceConstruct(x, x, x, x) mapped = SequenceMap(s) <{EACH}> {JOIN}",
    "map of a sequence": f"""empty = SequenceEmpty()
        s = Loop(n, "", empty) <body = a (int64 i, bool c, seq(float[]) u) => (bool c, seq(float[]) v) {{
            v = SequenceInsert(u, x) }}> mapped = SequenceMap(s) <{EACH}> {JOIN}""",
}


@pytest.mark.parametrize("nodes", FOUR_DRAWS.values(), ids=FOUR_DRAWS)
def test_no_draw_repeats_another(tmp_path: Path, nodes: str) -> None:
    model = parse(f"""g (int64 n, float[4,1] x) => (float[] y)
        <int64 two = {{2}}, int64 four = {{4}}, float[0] none = {{}}> {{ {nodes} }} {FUNCTION}""")
    np.savez(tmp_path / "calls.npz", n=[4, 4], x=np.zeros((2, 4, 1), np.float32))
    words = [
        saved(model, tmp_path),
        "--data",
        tmp_path / "calls.npz",
        *QUICK,
    ]
    calls = [call["outputs"][0]["value"]["raw_data"] for call in report("run", *words)["sets"]]
    expect_independent(np.frombuffer(b"".join(map(base64.b64decode, calls)), np.float32).reshape(8, COUNT))
    command("verify", *words, "--atol=0", "--rtol=0")  # The evaluator draws the same.


@pytest.mark.parametrize("dtype", [10, 16], ids=["f16", "bf16"])
def test_a_16_bit_uniform_number_stays_below_one(dtype: int) -> None:
    draw = f"r = RandomUniform<shape=[50000], dtype={dtype}>() f = Cast<to=1>(r)"
    (y,) = loaded(f"g (float[1] x) => (float[50000] y) {{ {draw} y = Add(f, x) }}")(np.zeros(1, np.float32))
    assert y.min() == 0 and 0.99 < y.max() < 1


def test_a_batched_scan_draws_for_each_row_and_step() -> None:
    model = parse(
        f"""g (float[2,2,1] x) => (float[] y) {{ y = Scan("", x) <num_scan_inputs = 1, {EACH}> }}""", 8
    )
    expect_independent(onnxcc.run(model, [np.zeros((2, 2, 1))])["y"].reshape(4, COUNT))


def test_a_loop_that_draws_until_it_is_lucky_ends() -> None:
    retry = loaded(
        """g (float least) => (float y) <bool go = {1}> {
        y = Loop("", go, least) <body = b (int64 i, bool c, float v) => (bool d, float r) {
            r = RandomUniformLike(v) d = Less(r, least) }> }""",
        options=["--capacity=loop=100000"],
    )
    drawn = [float(retry(0.99)[0]) for _ in range(20)]
    assert min(drawn) >= 0.99 and len(set(drawn)) == 20


def test_seeds_and_reset() -> None:
    draw = loaded(f"g () => (float[] y) {{ y = {DRAW} }}")

    def calls() -> Array:
        return np.stack([draw()[0] for _ in range(3)])

    streams = [calls()]
    for seed in (1, 2, 2**32, 2**64 - 1):
        draw.seed(seed)
        streams.append(calls())
    expect_independent(np.concatenate(streams))
    draw.seed(2)
    np.testing.assert_array_equal(calls(), streams[2])
    draw.reset()
    np.testing.assert_array_equal(calls(), streams[0])
    with pytest.raises(ValueError, match="a seed is"):
        draw.seed(-1)


def test_a_seed_leaves_other_state_alone() -> None:
    walk = loaded(NOISY, states={"x": "y"}, outputs=["y", "n"])
    (step,) = walk()
    assert not np.array_equal(walk()[0], step)
    position = loaded(NOISY.replace("}", "z = Neg(y) }"), states={"x": "y"}, outputs=["y", "z"])
    position()
    position.seed(0)
    np.testing.assert_allclose(position()[0], -2 * step, rtol=1e-6)


@pytest.mark.parametrize(
    "nodes",
    [
        "unused = RandomNormalLike(x) y = Neg(x)",
        "n = RandomNormalLike(x) s = Shape(n) y = Reshape(x, s)",
        "y = Dropout(x, half)",
        "y = Dropout(x, half, no)",
        "y = Dropout(x, zero, flag)",
        "y = If(no) <then_branch = t () => (float[] p) { p = RandomNormalLike(x) },"
        " else_branch = e () => (float[] q) { q = Neg(x) }>",
        "y, unread = If(flag) <then_branch = t () => (float[] p, float[] r) { p = Abs(x) r = Bernoulli(x) },"
        " else_branch = e () => (float[] q, float[] s) { q = Neg(x) s = Abs(x) }>",
        'y, unread = Loop("", flag, x, x) <body = b (int64 i, bool c, float[4] u, float[4] v)'
        " => (bool d, float[4] p, float[4] r) { d = Not(c) p = Neg(u) r = Bernoulli(v) }>",
    ],
)
def test_a_model_that_never_draws_has_no_state(nodes: str) -> None:
    model = parse(f"""g (float[4] x, bool flag) => (float[4] y)
        <float half = {{0.5}}, float zero = {{0}}, bool no = {{0}}> {{ {nodes} }}""")
    compiled = onnxcc.compile(model)
    assert "_state_t" not in compiled.header and [port.name for port in compiled.inputs] == ["x", "flag"]


def test_a_draw_that_reaches_the_output_a_trip_later() -> None:
    delayed = loaded("""g (float[4] x) => (float[4] y) <int64 n = {3}> {
        y, unread = Loop(n, "", x, x) <body = b (int64 i, bool c, float[4] u, float[4] v)
            => (bool c, float[4] p, float[4] r) { p = Neg(v) r = RandomUniformLike(v) }> }""")
    assert not np.array_equal(delayed(np.zeros(4))[0], delayed(np.zeros(4))[0])


def test_dropout_with_a_flag_and_its_gradient_share_each_mask() -> None:
    step = loaded(
        """g (float[256] x, bool training) => (float[256] y, float loss) <float half = {0.5}> {
        y = Dropout(x, half, training) loss = ReduceSum<keepdims=0>(y) }""",
        options=["--grad=loss", "--wrt=x"],
    )
    x = noise(256)
    np.testing.assert_array_equal(step(x, False)[0], x)
    (first, _, first_slope), (second, _, second_slope) = step(x, True), step(x, True)
    np.testing.assert_array_equal([first, second], [x * first_slope, x * second_slope])
    assert set(first_slope) == {0, 2} and 0.3 < np.mean(first_slope != second_slope) < 0.7


def test_the_gradient_of_a_loop_finds_the_draws_of_each_trip() -> None:
    step = loaded(
        """g (float[8] x) => (float[8] y, float loss) <int64 n = {5}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[8] v) => (bool c, float[8] w) {
            r = RandomUniformLike<low=0.5, high=2.0>(v) w = Mul(v, r) }> loss = ReduceSum<keepdims=0>(y) }""",
        options=["--grad=loss", "--wrt=x"],
    )
    y, _, slope = step(np.ones(8))
    np.testing.assert_allclose(slope, y, rtol=1e-5)


def test_a_random_size_gets_a_capacity() -> None:
    model = parse("""g () => (float[?] y) {
        r = RandomUniform<shape=[1], low=1.0, high=200.0>() n = Cast<to=7>(r) y = ConstantOfShape(n) }""")
    prepared = onnxcc.backend.prepare(model)
    sizes = {prepared.run([])[0].size for _ in range(3)}
    assert len(sizes) > 1 and all(1 <= size < 200 for size in sizes)


@pytest.mark.parametrize("options", ["--io=arena", "--threads=2", "--weights=file -O0"])
def test_the_tools_agree_on_the_draws(tmp_path: Path, options: str) -> None:
    model = saved(parse(NOISY.replace("2,8", "128,128")), tmp_path)
    np.savez(data := tmp_path / "frames.npz", x=noise(3, 128, 128))
    command("verify", model, "--data", data, "--selftest", data, "--cc=cc -O1", *options.split())


def test_run_carries_the_generator_to_a_build_for_another_shape(tmp_path: Path) -> None:
    model = saved(parse("g (float[1,N] x) => (float[1,N] y) { y = RandomUniformLike(x) }"), tmp_path)
    for size in (2, 3):
        np.savez(tmp_path / f"{size}.npz", x=np.zeros((1, size), np.float32))
    sets = report("run", model, "--seed=7", "--data", tmp_path / "2.npz", tmp_path / "3.npz")["sets"]
    draw = onnxcc.compile(model, bounds={"N": 3}).load()
    draw.seed(7)
    for size, done in zip((2, 3), sets, strict=True):
        assert (
            base64.b64decode(done["outputs"][0]["value"]["raw_data"])
            == draw(np.zeros((1, size)))[0].tobytes()
        )


def test_outside_code_that_draws_needs_no_generator() -> None:
    compiled = onnxcc.compile(parse(NOISY), options=["--custom-op=RandomNormalLike"])
    assert "_state_t" not in compiled.header


def test_from_c(tmp_path: Path) -> None:
    onnx.save(parse("g () => (float y) { y = RandomUniform<shape=[1]>() }"), tmp_path / "net.onnx")
    command("compile", tmp_path / "net.onnx", "-o", tmp_path / "net")
    main = """int main(void) {
      static net_arena_t arena;
      net_state_t one, other;
      float a, b, c;
      net_reset(&one);
      net_reset(&other);
      net_seed(&one, 42);
      net_seed(&other, 42);
      if (net_run(&arena, &one, &a) || net_run(&arena, &one, &b) || net_run(&arena, &other, &c)) return 1;
      return printf("%d %d", a == b, a == c) < 0;
    }"""
    assert run(build_program(tmp_path, main)) == "0 1"
