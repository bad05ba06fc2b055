"""If, Loop, Scan, sequences and functions, above all where shapes change on the way."""

from pathlib import Path

import numpy as np
import pytest

from tests.importer.graphs import agree, compile_in, floats, onnxcc, parse, strings


def test_branches_of_different_shapes() -> None:
    model = parse("""g (bool c, float[2,3] x) => (float[?,?] y) {
        r = If(c) <then_branch = a () => (float[?,?] p) { p = Concat<axis=0>(x, x) },
                   else_branch = b () => (float[?,?] q) { q = Transpose(x) }>
        y = Softmax(r) }""")
    agree(model, {"c": True, "x": floats(2, 3)}, {"c": False, "x": floats(2, 3)})


def test_branch_with_a_size_of_its_own() -> None:
    model = parse("""g (bool c, int64[1,4] x) => (int64[1,?] y) <int64[1] zero = {0}> {
        y = If(c) <then_branch = a () => (int64[1,?] p) { v = Squeeze(x, zero) p = NonZero(v) },
                   else_branch = b () => (int64[1,?] q) { q = Identity(x) }> }""")
    x = np.array([[0, 7, 0, 9]])
    agree(model, {"c": True, "x": x}, {"c": False, "x": x})


UNFIT = """g (bool c, float[2,?] x) => (float[?,?] y) {
    y = If(c) <then_branch = a () => (float[?,?] p) { p = MatMul(x, x) },
               else_branch = b () => (float[?,?] q) { q = Neg(x) }> }"""


def test_branch_that_does_not_fit_the_shapes(tmp_path: Path) -> None:
    agree(parse(UNFIT), {"c": False, "x": floats(2, 3)})
    status, said = compile_in(tmp_path, parse(UNFIT), "--shape", "x=2x3")
    assert status == 0 and "then_branch does not fit" in said
    assert compile_in(tmp_path, parse(UNFIT), "--shape", "x=2x3", "--const", "c=true")[0] == 3


def test_dead_branch_is_never_built(tmp_path: Path) -> None:
    model = parse(UNFIT.replace("MatMul", "local.Unknown"))
    assert compile_in(tmp_path, model, "--shape", "x=2x3", "--const", "c=0")[0] == 0
    assert compile_in(tmp_path, model, "--shape", "x=2x3")[0] == 4


@pytest.mark.parametrize("trips", ["n", "three", "many"])
def test_loop_with_a_growing_tensor(trips: str) -> None:
    model = parse(f"""g (int64 n, float[1,2] x) => (float[?,2] y)
        <int64 three = {{3}}, int64 many = {{300}}> {{
        y = Loop({trips}, "", x) <body = b (int64 i, bool c, float[?,2] v) => (bool c, float[?,2] w) {{
            f = Cast<to=1>(i) row = Add(x, f) w = Concat<axis=0>(v, row) }}> }}""")
    agree(model, *({"n": n, "x": floats(1, 2)} for n in (0, 1, 7)))


def test_while_loop_collects_until_its_condition_fails() -> None:
    model = parse("""g (bool go, float x) => (float y, float[?] all) <float limit = {100}> {
        y, all = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool d, float w, float seen) {
            w = Add(v, v) d = Less(w, limit) seen = Neg(v) }> }""")
    agree(model, *({"go": go, "x": np.array(x, np.float32)} for go, x in [(True, 1), (True, 70), (False, 1)]))


def test_loop_whose_counter_must_be_constant() -> None:
    model = parse("""g (float[2,3,4] x) => (float[2,3,4] y) <int64 n = {3}, int64[1] zero = {0}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[2,3,4] v) => (bool c, float[2,3,4] w) {
            axes = Unsqueeze(i, zero) mean = ReduceMean(v, axes) w = Sub(v, mean) }> }""")
    agree(model, {"x": floats(2, 3, 4)})


def test_nested_loops_with_captures() -> None:
    model = parse("""g (int64 n, float[3] x) => (float[3] y, float[?,3] steps) {
        y, steps = Loop(n, "", x) <body = outer (int64 i, bool c, float[3] v)
            => (bool c, float[3] w, float[3] s) {
            w = Loop(i, "", v) <body = inner (int64 j, bool d, float[3] a) => (bool d, float[3] b) {
                t = Tanh(a) u = Mul(t, v) b = Add(u, x) }>
            s = Abs(w) }> }""")
    agree(model, {"n": 4, "x": floats(3)})


APPEND = """g (int64 n, float[5,2] x) => (float[] y)
        <int64[1] zero = {0}, int64 one = {1}, int64 four = {4}> {
    empty = SequenceEmpty()
    all = Loop(TRIPS, "", empty) <body = b (int64 i, bool c, seq(float[]) s) => (bool c, seq(float[]) t) {
        next = Add(i, one) end = Unsqueeze(next, zero) item = ITEM t = SequenceInsert(s, item) }>
    y = ConcatFromSequence<JOIN>(all) }"""


@pytest.mark.parametrize("trips", ["n", "four"])
@pytest.mark.parametrize(
    ("item", "join"),
    [("Slice(x, zero, end)", "axis=0"), ("Gather(x, i)", "axis=0"), ("Gather(x, i)", "axis=-1, new_axis=1")],
)
def test_sequence_built_in_a_loop(trips: str, item: str, join: str) -> None:
    model = parse(APPEND.replace("TRIPS", trips).replace("ITEM", item).replace("JOIN", join))
    agree(model, {"n": 1, "x": floats(5, 2)}, {"n": 5, "x": floats(5, 2)})


def test_short_loop_keeps_the_signature_static(tmp_path: Path) -> None:
    model = parse(
        APPEND.replace("TRIPS", "four").replace("ITEM", "Slice(x, zero, end)").replace("JOIN", "axis=0")
    )
    assert compile_in(tmp_path, model)[0] == 0
    assert "y_shape" not in (tmp_path / "m.h").read_text()


def test_sequence_edited_at_run_time_positions() -> None:
    model = parse("""g (seq(float[?,2]) s, float[4,2] x, int64 at)
        => (seq(float[?,2]) t, float[?,2] y, float[?,2] z) {
        more = SequenceInsert(s, x, at) y = SequenceAt(more, at) t = SequenceErase(more, at)
        z = ConcatFromSequence<axis=0>(more) }""")
    items = [floats(1, 2), floats(3, 2), floats(2, 2)]
    agree(model, *({"s": items, "x": floats(4, 2), "at": at} for at in (0, 2, -1, -3)))


def test_sequence_edited_at_known_positions() -> None:
    """Each edit leaves the sequence before it as it was."""
    positions = ", ".join(f"int64 at{k} = {{{k // 3 - k * (k % 2)}}}" for k in range(24))
    edits = " ".join(
        f"x{k + 1} = Add(x{k}, x0) s{k + 1} = SequenceInsert(s{k}, x{k}, at{k})" for k in range(24)
    )
    model = parse(f"""g (float[2] x0) => (float[48] all, float[22] early, float[46] rest) <{positions}> {{
        s0 = SequenceEmpty() {edits} fewer = SequenceErase(s24, at7) all = ConcatFromSequence<axis=0>(s24)
        early = ConcatFromSequence<axis=0>(s11) rest = ConcatFromSequence<axis=0>(fewer) }}""")
    agree(model, {"x0": floats(2)})


def test_split_by_run_time_lengths_then_map() -> None:
    model = parse("""g (float[2,6] x, int64[3] lengths) => (seq(float[2,?]) s, float[2,?] y) {
        pieces = SplitToSequence<axis=1>(x, lengths)
        s = SequenceMap(pieces) <body = b (float[2,?] p) => (float[2,?] q) { q = Softmax(p) }>
        y = ConcatFromSequence<axis=1>(s) }""")
    agree(model, *({"x": floats(2, 6), "lengths": np.array(n)} for n in ([1, 2, 3], [4, 1, 1])))


def test_strings_through_a_loop_and_a_sequence() -> None:
    model = parse("""g (int64 n, string[2] x) => (string[2] y, string[?,2] all, string[] joined) {
        y, all = Loop(n, "", x) <body = b (int64 i, bool c, string[2] v)
            => (bool c, string[2] w, string[2] s) {
            digit = Cast<to=8>(i) w = StringConcat(v, digit) s = StringConcat(digit, x) }>
        both = SequenceConstruct(x, y) joined = ConcatFromSequence<axis=0>(both) }""")
    agree(model, {"n": 12, "x": strings(["a", ""])})


@pytest.mark.parametrize("options", ["", "--dim T<=6"])
def test_scan_with_axes_and_directions(options: str) -> None:
    model = parse("""g (float[2] h, float[2,T] a, float[T,2] b)
        => (float[2] last, float[2,T] p, float[T,2] q) {
        last, p, q = Scan(h, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [1, 0],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1],
            body = f (float[2] s, float[2] u, float[2] v) => (float[2] t, float[2] m, float[2] n) {
                m = Mul(s, u) t = Add(m, v) n = Neg(t) }> }""")
    agree(model, *({"h": floats(2), "a": floats(2, t), "b": floats(t, 2)} for t in (1, 5)), options=options)


def test_cache_that_starts_empty() -> None:
    model = parse("""g (float[past,2] cache, float[1,2] x) => (float[?,2] all, float[1,1] y) {
        all = Concat<axis=0>(cache, x) y = ReduceMean<keepdims=1>(all) }""")
    feeds = [{"cache": floats(past, 2), "x": floats(1, 2)} for past in (0, 3)]
    agree(model, *feeds, options="--dim 0<=past<=4")


def test_batched_scan_with_lengths() -> None:
    text = """g (int64[3] lengths, float[3,2] h, float[3,4,2] x) => (float[3,2] last, float[3,4,2] all) {
        last, all = Scan(lengths, h, x) <num_scan_inputs = 1, directions = [1],
            body = f (float[2] s, float[2] u) => (float[2] t, float[2] n) { t = Sub(u, s) n = Neg(t) }> }"""
    agree(parse(text, opset=8), {"lengths": np.array([4, 1, 3]), "h": floats(3, 2), "x": floats(3, 4, 2)})


def test_functions_with_defaults_and_overloads() -> None:
    model = parse("""g (float[4] x) => (float[4] a, float[4] b, float[4] c) {
            a = local.F(x) b = local.F<slope = 0.25>(x) c = local.F:other(x) }
        <domain: "local", opset_import: ["": 20]> F <slope: float = 0.5> (x) => (y) {
            y = LeakyRelu<alpha: float = @slope>(x) }
        <domain: "local", overload: "other", opset_import: ["": 20]> F <slope> (x) => (y) {
            y = Elu<alpha: float = @slope>(x) }""")
    agree(model, {"x": np.array([-2, -1, 0, 1], np.float32)})


def test_a_loop_without_a_bound_can_be_given_one(tmp_path: Path) -> None:
    model = parse("""g (float x) => (float y) <bool start = {1}, float half = {0.5}> {
        y = Loop<body = b (int64 i, bool go, float a) => (bool on, float c) {
            c = Mul(a, half) on = Greater(c, half) }>("", start, x) }""")
    assert "--capacity loop=N" in compile_in(tmp_path, model)[1]
    agree(model, {"x": np.array(8, np.float32)}, options="--capacity loop=4")
    for x in (16, np.inf):
        np.save(tmp_path / "x.npy", x)
        done = onnxcc("run", tmp_path / "model.onnx", "--capacity", "loop=4", "--data", tmp_path / "x.npy")
        assert "MODEL_ERR_SIZE" in done.stderr


def test_scan_over_nothing(tmp_path: Path) -> None:
    model = parse("""g (float[2] s, float[0,2] x) => (float[2] y) {
        y = Scan<num_scan_inputs=1, body = b (float[2] a, float[2] row) => (float[2] c) {
            c = Add(a, row) }>(s, x) }""")
    assert compile_in(tmp_path, model)[0] == 0
    np.savez(tmp_path / "data.npz", s=[1, 2], x=np.zeros((0, 2)), y=[1, 2])
    assert onnxcc("verify", tmp_path / "model.onnx", "--data", tmp_path / "data.npz").returncode == 0
