"""Small models whose C a compiler is apt to refuse or to get wrong."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import onnxcc, write_model
from tests.layers import save_model
from tests.product import CORTEX_M_TOOLS, STRICT_C99, Need, run

MODELS = {
    "a complemented bool": (
        "(bool[3] x) => (int16[3] y) { n = Cast<to=5>(x) y = BitwiseNot(n) }",
        ["--cc=gcc", "--target=generic"],
    ),
    "a complemented byte": (
        "(uint8[6] x) => (bool[6] y) { n = BitwiseNot(x) y = GreaterOrEqual(n, x) }",
        ["--cc=gcc", "--target=generic"],
    ),
    "a value beside its own magnitude": (
        "(uint32[4] x) => (bool[4] y) { a = Abs(x) y = Greater(a, x) }",
        ["--cc=clang", "--target=generic"],
    ),
    "a short vector that a complemented mask selects": (
        "(float[2,3] x) => (float[2,3] y) <int64[1] k = {2}> { y, i = TopK<axis=0, largest=0>(x, k) }",
        ["--cc=gcc", "--target=host"],
    ),
    "a condition that is a cast": (
        """(int32[8] x, int32[8] a, int32[8] b) => (int32[8] y) {
            c = Cast<to=9>(x) s = Add(a, b) d = Sub(a, b) y = Where(c, s, d) }""",
        ["--cc=gcc", "--target=host"],
    ),
    "lanes that are read from a vector on the stack": (
        """(float[1,6,5,12] x) => (int8[2,3,3,2,5] y)
            <int64[3] first = {-4,1,-4}, int64[3] end = {-99,99,-99}, int64[3] axes = {1,2,3},
             int64[3] steps = {-1,3,-2}, int64[5] shape = {2,3,1,1,1},
             float scale = {0.03}, int8 zero = {0}> {
            s = Slice(x, first, end, axes, steps) e = Expand(s, shape)
            y = QuantizeLinear(e, scale, zero) }""",
        ["--cc=arm-none-eabi-gcc -Ofast", "--target=cortex-m55", "--optimize=size"],
    ),
    "a range that is empty": (
        """(int32[4] x) => (bool[4] y) <int32 low = {5}, int32 high = {3}> {
            a = Greater(x, low) b = Less(x, high) y = And(a, b) }""",
        ["--cc=clang", "--target=generic"],
    ),
    "a window of padding alone": (
        """(float[1,N,8,9] x) => (float[1,N,?,?] y) {
            y = MaxPool<ceil_mode=1, kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,3]>(x) }""",
        ["--cc=clang", "--target=generic", "--optimize=ram", "--dim=N<=10"],
    ),
    "columns that always fill their tiles": (
        "(float[2,N,4] x) => (int64[1,N,4] y) <int64[1] k = {1}> { v, y = TopK<axis=0>(x, k) }",
        ["--target=cortex-m55", "--optimize=size", "--dim=N<=5"],
    ),
    "sums on the stack of a debug build": (
        """(float[1,4,10,8] x) => (float[1,4,11,8] y)
            <int64[8] pads = {0,0,1,0,0,0,0,0}, float[4] s = {1,2,3,4}> {
            p = Pad(x, pads) y = InstanceNormalization(p, s, s) }""",
        ["--cc=gcc -O0", "--target=cortex-m4", "--optimize=ram"],
    ),
    "sums that a mask discards": (
        """(float16[1,6] x) => (float16[3,1] y) <int64[4] pads = {0,0,2,0}, int64[1] last = {1}> {
            p = Pad(x, pads) s = ReduceSum(p, last) y = Trilu(s) }""",
        ["--cc=gcc", "--target=cortex-m0"],
    ),
    "a window that wraps around": (
        """(float[11,6] x) => (float[1,1] y) <int64[4] pads = {0,0,3,0}> {
            p = Pad<mode="wrap">(x, pads) y = ReduceSum(p) }""",
        ["--cc=tcc", "--target=x86-avx2"],
    ),
    "phases that end inside a vector": (
        """(float[1,1,9] x) => (float[1,6,?] y)
            <int8[1,6,3] q = {1,2,3,4,5,6,7,8,9,-1,-2,-3,-4,-5,-6,-7,-8,-9}, float[6] s = {1,2,3,4,5,6}> {
            w = DequantizeLinear<axis=1>(q, s) y = ConvTranspose<pads=[1,1], strides=[2]>(x, w) }""",
        ["--cc=tcc", "--target=arm-neon"],
    ),
    "a state with a helper's name": (
        "(float[2] x, float[2] load_bits) => (float[2] y, float[2] z) { y = Add(x, load_bits) z = Neg(y) }",
        ["--cc=clang", "--state=load_bits=y"],
    ),
    "Helium without a vector type": (
        "(float[3] a, float[5] b) => (float[8] y) { y = Concat<axis=0>(a, b) }",
        ["--target=cortex-m55"],
    ),
    "a stride of 128 bytes on Helium": (
        "(float[N,32] x) => (float[32,N] y) { y = Transpose(x) }",
        ["--target=cortex-m55", "--dim=N<=12"],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_builds_and_is_right(name: str, tmp_path: Path, need: Need) -> None:
    need("clang", *CORTEX_M_TOOLS)
    graph, options = MODELS[name]
    onnxcc("verify", write_model(tmp_path, graph), *options)


def test_a_masked_infinity_gives_nan(tmp_path: Path) -> None:
    graph = """(float[4,4] a, float[4,4] b) => (float[4] y) <int64[1] last = {1}> {
        t = Trilu(a) p = Mul(t, b) y = ReduceSum<keepdims=0>(p, last) }"""
    b = np.ones((4, 4))
    b[1:, 0] = np.inf
    np.savez(tmp_path / "data.npz", a=np.ones((4, 4)), b=b, y=[4, np.nan, np.nan, np.nan])
    onnxcc("verify", write_model(tmp_path, graph), "--data", tmp_path / "data.npz")


def test_the_norm_of_one_element_is_the_bias(tmp_path: Path) -> None:
    graph = """(float[1,2,1] x) => (float[1,2,1] y) <float[2] s = {1, 2}, float[2] b = {0.3, 0.7}> {
        y = InstanceNormalization(x, s, b) }"""
    np.savez(tmp_path / "data.npz", x=[[[1.7], [-2.1]]], y=[[[0.3], [0.7]]])
    onnxcc("verify", write_model(tmp_path, graph), "--data", tmp_path / "data.npz", "--atol=0", "--rtol=0")


def test_no_block_is_copied_onto_itself(tmp_path: Path) -> None:
    graph = "(bool[8,1] c, float[8,32] x, float[8,32] z) => (float[8,32] y) { y = Where(c, x, z) }"
    words = ["compile", write_model(tmp_path, graph), "--target=x86-avx2", "-o", tmp_path / "m"]
    onnxcc(*words)
    assert "copy_bytes(&out" in (tmp_path / "m.c").read_text()
    onnxcc(*words, "--state=x=y")  # Now y is written over x.
    assert "copy_bytes(&out" not in (tmp_path / "m.c").read_text()


def test_a_layer_that_overwrites_its_shortcut_still_copies_windows_in_blocks(tmp_path: Path) -> None:
    def quantized(x: str) -> str:
        return f"{x}q = QuantizeLinear({x}, s, z) {x}d = DequantizeLinear({x}q, s, z)"

    weights = ",".join(str(k % 7 - 3) for k in range(16 * 16 * 9))
    graph = f"""(float[1,16,8,8] x) => (float[1,16,8,8] ed)
        <float s = {{0.1}}, int8 z = {{0}}, int8[16,16,3,3] q = {{{weights}}}> {{
        w = DequantizeLinear(q, s, z) {quantized("x")}
        a = Conv<pads=[1,1,1,1]>(xd, w) {quantized("a")}
        b = Conv<pads=[1,1,1,1]>(ad, w) {quantized("b")}
        c = Conv<pads=[1,1,1,1]>(bd, w) {quantized("c")}
        d = Add(cd, ad) {quantized("d")}
        e = Conv<pads=[1,1,1,1]>(dd, w) {quantized("e")} }}"""
    onnxcc("compile", write_model(tmp_path, graph), "--target=cortex-m55", "-o", tmp_path / "m")
    assert "_store(&panel" not in (tmp_path / "m.c").read_text()


def test_a_weight_never_takes_the_name_of_a_function(tmp_path: Path) -> None:
    model = save_model(tmp_path, "(float[4] x) => (float[4] y) { y = Add(x, run) }", run=(4,))
    onnxcc("compile", model, "-o", tmp_path / "weights")
    run("cc", *STRICT_C99, "-c", tmp_path / "weights.c", "-o", tmp_path / "weights.o")
