"""Bounded shapes as exporters write them: right at each size, in tight room, or else an error code."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from tests.cli.commands import report
from tests.importer.graphs import compile_in, floats, parse
from tests.operators.oracle import write_case
from tests.product import verify

Feed = dict[str, Any]

NUMBERS = ", ".join(
    [f"int64[1] k{n} = {{{n}}}" for n in (0, 1, 2, 3, 4, 8, 16)]
    + ["int64[1] rest = {-1}", "int64[1] end = {9223372036854775807}", "int64 zero = {0}", "int64 one = {1}"]
)
# The two last dimensions of an image `x`.
H_AND_W = "h = Shape<start=2, end=3>(x) w = Shape<start=3>(x)"


def model_of(inputs: str, body: str, constants: str = "", output: str = "float[] y") -> onnx.ModelProto:
    return parse(f"g ({inputs}) => ({output}) <{NUMBERS}{constants and ', '}{constants}> {{ {body} }}")


def check(folder: Path, model: onnx.ModelProto, options: str, *feeds: Feed) -> str:
    """Compares with ONNX Runtime, and returns what `compile` printed."""
    arguments = ["--target=generic", *options.split()]
    status, said = compile_in(folder, model, *arguments)
    assert status == 0, said
    write_case(folder / "case", model, feeds)
    verify(folder / "case", *arguments)
    return said


def failure(folder: Path, options: str, feed: Feed) -> str:
    """The error that the model last checked in `folder` returns."""
    np.savez(folder / "feed.npz", **feed)
    arguments = ["--target=generic", *options.split(), "--data", str(folder / "feed.npz")]
    (verdict,) = report("verify", folder / "model.onnx", *arguments, status=1)["sets"]
    return str(verdict["failure"])


def room(folder: Path) -> int:
    """The number of elements that the header asks for the output."""
    found = re.search(r"#define M_OUTPUT0_COUNT (\d+)", (folder / "m.h").read_text())
    assert found
    return int(found[1])


def images(*sizes: tuple[int, int], channels: int = 4) -> list[Feed]:
    return [{"x": floats(1, channels, *size)} for size in sizes]


def frames(*lengths: int) -> list[Feed]:
    return [{"x": floats(1, length, 4)} for length in lengths]


WINDOWS = f"""{H_AND_W} rows = Div(h, k2) columns = Div(w, k2)
    grid = Concat<axis=0>(k1, k4, rows, k2, columns, k2) split = Reshape(x, grid)
    moved = Transpose<perm=[0, 2, 4, 3, 5, 1]>(split)
    flat = Concat<axis=0>(rest, k4, k4) windows = Reshape(moved, flat) mixed = Softmax(windows)
    {{batch}} back = Concat<axis=0>(batch, rows, columns, k2, k2, rest) joined = Reshape(mixed, back)
    {{channels}} image = Concat<axis=0>(k1, channels, h, w) y = Reshape(joined, image)"""
BATCH_THROUGH_FLOATS = """count = Shape<end=1>(windows) area = Mul(h, w) n = Cast<to=1>(count)
    a = Cast<to=1>(area) four = Cast<to=1>(k4) each = Div(a, four) b = Div(n, each) batch = Cast<to=7>(b)"""
CHANNELS_AS_QUOTIENT = "p = Mul(rows, columns) q = Mul(p, k16) r = Mul(h, w) channels = Div(q, r)"


@pytest.mark.parametrize(
    ("batch", "channels", "bound"),
    [
        ("batch = Identity(k1)", "channels = Identity(rest)", 16),
        (BATCH_THROUGH_FLOATS, CHANNELS_AS_QUOTIENT, 1001),
    ],
    ids=["minus one, all sizes tried", "quotients, sizes drawn"],
)
def test_windows_are_merged_into_the_room_of_the_image(
    batch: str, channels: str, bound: int, tmp_path: Path
) -> None:
    model = model_of("float[1,4,H,W] x", WINDOWS.format(batch=batch, channels=channels))
    options = f"--dim=H<={bound} --dim=W<=100"
    check(tmp_path, model, options, *images((2, 2), (6, 100), (bound // 2 * 2, 4)))
    assert room(tmp_path) == 4 * bound * 100
    assert "ERR_SHAPE" in failure(tmp_path, options, *images((3, 3)))


def test_sizes_that_fit_by_accident_get_no_room(tmp_path: Path) -> None:
    body = f"""{H_AND_W} p = MaxPool<kernel_shape=[1, 1], strides=[2, 2]>(x) rows = Div(h, k2)
        columns = Div(w, k2) s = Concat<axis=0>(rest, rows, columns) y = Reshape(p, s)"""
    options = "--dim=H<=20 --dim=W<=20"
    check(tmp_path, model_of("float[1,4,H,W] x", body), options, *images((2, 2), (20, 6)))
    assert room(tmp_path) == 4 * 10 * 10
    assert "ERR_SHAPE" in failure(tmp_path, options, *images((3, 3)))


def test_a_minus_one_that_varies_keeps_its_values(tmp_path: Path) -> None:
    body = "t = Shape<start=1, end=2>(x) half = Div(t, k2) s = Concat<axis=0>(half, rest) y = Reshape(x, s)"
    check(tmp_path, model_of("float[1,T,4] x", body), "--dim=T<=100", *frames(2, 3, 5, 100))
    assert room(tmp_path) == 50 * 12


@pytest.mark.parametrize(
    "extra",
    [
        "minus = Neg(t) extra = Mod(minus, k4)",
        "over = Mod(t, k4) lack = Sub(k4, over) extra = Mod(lack, k4)",
        "up = Add(t, k3) blocks = Div(up, k4) whole = Mul(blocks, k4) extra = Sub(whole, t)",
        "over = Mod(t, k4) lack = Sub(k4, over) even = Equal(over, k0) extra = Where(even, k0, lack)",
    ],
)
def test_padding_to_a_multiple(extra: str, tmp_path: Path) -> None:
    body = f"""t = Shape<start=1, end=2>(x) {extra} pads = Concat<axis=0>(k0, extra)
        padded = Pad(x, pads, , k1)
        s = Concat<axis=0>(rest, k4, k4) blocked = Reshape(padded, s) mixed = Softmax<axis=1>(blocked)
        total = Add(t, extra) u = Concat<axis=0>(total, rest) y = Reshape(mixed, u)"""
    check(tmp_path, model_of("float[1,T,4] x", body), "--dim=T<=30", *frames(1, 4, 7, 30))
    assert room(tmp_path) <= 34 * 4


def test_a_shape_that_the_run_picks_may_hold_zero_and_minus_one(tmp_path: Path) -> None:
    body = """s = If(c) <then_branch = a () => (int64[] p) { p = Concat<axis=0>(rest, k2) },
        else_branch = b () => (int64[] q) { q = Concat<axis=0>(k0, rest) }> y = Reshape(x, s)"""
    feeds = [{"x": floats(3, 4), "c": np.array(c)} for c in (True, False)]
    check(tmp_path, model_of("float[3,4] x, bool c", body), "", *feeds)


def test_a_shape_input_needs_a_constant_or_a_capacity(tmp_path: Path) -> None:
    model = model_of("float[3,4] x, int64[2] s", "y = Reshape(x, s)")
    status, said = compile_in(tmp_path, model)
    assert status == 4 and "--const s=FILE" in said and "--capacity dimension=N" in said
    feeds = [{"x": floats(3, 4), "s": np.array(s)} for s in ([-1, 2], [0, -1], [1, 12])]
    check(tmp_path, model, "--capacity=dimension=12", *feeds)
    assert "ERR_" in failure(tmp_path, "--capacity=dimension=12", {"x": floats(3, 4), "s": np.array([-1, 5])})


def with_lengths(*cases: tuple[int, int]) -> list[Feed]:
    return [{"x": floats(2, length, 4), "n": np.array([1, most])} for length, most in cases]


@pytest.mark.parametrize("bound", [12, 300])
def test_a_mask_from_lengths_has_the_bound_of_what_it_masks(bound: int, tmp_path: Path) -> None:
    body = """most = ReduceMax<keepdims=0>(n) r = Range(zero, most, one) column = Unsqueeze(n, k1)
        inside = Less(r, column) mask = Unsqueeze(inside, k2) f = Cast<to=1>(mask) masked = Mul(x, f)
        t = Shape<start=1, end=2>(x) s = Concat<axis=0>(k2, t, k2, rest) y = Reshape(masked, s)"""
    model = model_of("float[2,T,4] x, int64[2] n", body)
    check(tmp_path, model, f"--dim=T<={bound}", *with_lengths((1, 1), (5, 5), (bound, bound)))
    assert room(tmp_path) == 2 * bound * 4
    assert "ERR_SHAPE" in failure(tmp_path, f"--dim=T<={bound}", *with_lengths((5, 4)))


def test_a_length_that_cut_a_tensor_is_its_dimension(tmp_path: Path) -> None:
    body = """most = ReduceMax(n) cut = Slice(x, k0, most, k1)
        s = Concat<axis=0>(k2, most, k2, rest) y = Reshape(cut, s)"""
    check(
        tmp_path,
        model_of("float[2,T,4] x, int64[2] n", body),
        "--dim=T<=300",
        *with_lengths((9, 1), (300, 299)),
    )
    assert room(tmp_path) == 2 * 300 * 4


@pytest.mark.parametrize("bound", [16, 2000])
def test_letterbox(bound: int, tmp_path: Path) -> None:
    body = """size = Shape<start=2>(x) real = Cast<to=1>(size) longest = ReduceMax(real) side = Cast<to=1>(k8)
        ratio = Div(side, longest) scaled = Mul(real, ratio) rounded = Round(scaled) new = Cast<to=7>(rounded)
        sizes = Concat<axis=0>(k1, k4, new) small = Resize<mode="linear">(x, , , sizes)
        lack = Sub(k8, new) before = Div(lack, k2) after = Sub(lack, before)
        pads = Concat<axis=0>(k0, k0, before, k0, k0, after) y = Pad(small, pads)"""
    options = f"--dim=H<={bound} --dim=W<={bound}"
    check(tmp_path, model_of("float[1,4,H,W] x", body), options, *images((1, 1), (12, 5), (7, 16)))
    assert room(tmp_path) == 4 * 8 * 8


@pytest.mark.parametrize(
    ("given", "node", "values"),
    [
        ("int64[4] s", 'Resize<mode="linear">(x, , , s)', [[1, 4, 7, 2], [1, 4, 12, 12]]),
        ("float[4] s", 'Resize<mode="linear">(x, , s)', [[1, 1, 1.5, 0.7], [1, 1, 4, 1]]),
        ("float[2] s", "Resize<axes=[2, 3]>(x, , s)", [[2, 2], [1.7, 4]]),
        ("int64[8] s", "Pad(x, s)", [[0, 0, 1, 2, 0, 0, 3, -1], [0] * 8]),
        ("int64[4] s", "Tile(x, s)", [[1, 2, 1, 3], [1, 1, 1, 1]]),
    ],
)
def test_a_capacity_bounds_sizes_that_are_inputs(given: str, node: str, values: Any, tmp_path: Path) -> None:
    dtype = np.float32 if given.startswith("float") else np.int64
    feeds = [{"x": floats(1, 4, 3, 3), "s": np.array(s, dtype)} for s in values]
    check(tmp_path, model_of(f"float[1,4,3,3] x, {given}", f"y = {node}"), "--capacity=dimension=12", *feeds)


def test_scales_that_follow_from_sizes(tmp_path: Path) -> None:
    body = """size = Shape(x) real = Cast<to=1>(size) scales = Div(wanted, real)
        y = Resize<mode="linear">(x, , scales)"""
    model = model_of("float[1,4,H,W] x", body, "float[4] wanted = {1, 4, 6, 6}")
    check(tmp_path, model, "--dim=H<=20 --dim=W<=20", *images((1, 1), (7, 11), (20, 20)))
    assert room(tmp_path) == 4 * 6 * 6


def test_squeeze_without_axes_where_the_ranks_meet_again(tmp_path: Path) -> None:
    body = """s = Squeeze(x) other = Relu(x) soft = Softmax<axis=0>(s)
        size = Shape(x) r = Reshape(soft, size) y = Add(r, other)"""
    feeds = [{"x": floats(batch, length, 4)} for batch in (1, 2) for length in (1, 5)]
    check(tmp_path, model_of("float[B,T,4] x", body), "--dim=B<=2 --dim=T<=5", *feeds)


def test_an_assumed_rank_is_checked_where_only_the_shape_is_read(tmp_path: Path) -> None:
    model = model_of("float[1,T,4] x", "s = Squeeze(x) y = Shape(s)", output="int64[] y")
    check(tmp_path, model, "--dim=T<=5", *frames(2, 5))
    assert "ERR_SHAPE" in failure(tmp_path, "--dim=T<=5", *frames(1))


def test_squeeze_without_axes_that_decides_the_rank_of_an_output(tmp_path: Path) -> None:
    said = check(tmp_path, model_of("float[1,T,4] x", "y = Squeeze(x)"), "--dim=T<=5", *frames(2, 5))
    assert "returns an error" in said
    assert "ERR_SHAPE" in failure(tmp_path, "--dim=T<=5", *frames(1))


SQUEEZE_IF_ONE = """t = Shape<start=1, end=2>(x) is_one = Equal(t, k1)
    s = If(is_one) <then_branch = a () => (float[] p) { p = Squeeze(x, k1) },
        else_branch = b () => (float[] q) { q = Identity(x) }>"""


@pytest.mark.parametrize(
    ("user", "valid", "invalid"),
    [
        ("y = Transpose<perm=[1, 0]>(s)", [1], [3]),
        ("y = Transpose<perm=[0, 2, 1]>(s)", [2, 5], [1]),
        ("soft = Softmax<axis=1>(s) y = Add(soft, x)", [1, 2, 5], []),
    ],
)
def test_branches_of_different_ranks(user: str, valid: list[int], invalid: list[int], tmp_path: Path) -> None:
    check(tmp_path, model_of("float[1,T,4] x", f"{SQUEEZE_IF_ONE} {user}"), "--dim=T<=5", *frames(*valid))
    for feed in frames(*invalid):
        assert "ERR_SHAPE" in failure(tmp_path, "--dim=T<=5", feed)


@pytest.mark.parametrize(
    "split",
    [
        "y = SplitToSequence<axis=1, keepdims=0>(x, one)",
        "three = Squeeze(k3) y = SplitToSequence<axis=1>(x, three)",
        "t = Shape<start=1, end=2>(x) ones = Expand(k1, t) y = SplitToSequence<axis=1>(x, ones)",
    ],
)
def test_splitting_a_bounded_axis(split: str, tmp_path: Path) -> None:
    check(
        tmp_path, model_of("float[1,T,4] x", split, output="seq(float[]) y"), "--dim=T<=7", *frames(1, 6, 7)
    )


def test_a_bound_that_allows_one_value(tmp_path: Path) -> None:
    body = """n = Shape<start=1, end=2>(x) s = Concat<axis=0>(k1, n, k1) first = ConstantOfShape(s)
        all, y = RNN<hidden_size=1>(x, w, r, , , first)"""
    model = model_of("float[3,N,2] x", body, "float[1,1,2] w = {1, -1}, float[1,1,1] r = {0.5}")
    check(tmp_path, model, "--dim=N<=1", {"x": floats(3, 1, 2)})
    assert "int32_t n," in (tmp_path / "m.h").read_text()


@pytest.mark.parametrize(("factor", "real"), [(3000000019, 11), (16777259, 1)])
def test_size_arithmetic_beyond_what_an_index_or_a_float_holds(
    factor: int, real: int, tmp_path: Path
) -> None:
    body = f"""t = Shape<start=1, end=2>(x) big = Mul(t, factor) f = Cast<to={real}>(big)
        d = Cast<to={real}>(k2)
        half = Div(f, d) whole = Cast<to=7>(half) n = Mod(whole, k3) y = Slice(x, n, end, k2)"""
    model = model_of("float[1,T,4] x", body, f"int64[1] factor = {{{factor}}}")
    check(tmp_path, model, "--dim=T<=9", *frames(*range(1, 10)))


def test_a_stack_of_cuts_keeps_a_short_shape(tmp_path: Path) -> None:
    layers = [
        f"c{k} = Slice(x{k}, k2, end, k2) p{k} = MaxPool<kernel_shape=[3]>(x{k}) x{k + 1} = Add(c{k}, p{k})"
        for k in range(10)
    ]
    model = model_of("float[1,1,T] x0", " ".join(layers) + " y = Identity(x10)")
    said = check(tmp_path, model, "--dim=T<=40", {"x0": floats(1, 1, 21)}, {"x0": floats(1, 1, 40)})
    assert "[1, 1, max(T - 20, 0)]" in said
