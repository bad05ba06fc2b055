"""Attention, recurrent layers and bounded images fit small arenas, and agree with ONNX Runtime there."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.commands import onnxcc, report
from tests.layers import noise, with_weights
from tests.operators.oracle import write_case
from tests.product import SANITIZED

HEADS = "float[1,4,T,8] q, float[1,2,T,8] k, float[1,2,T,8] v"
# A padding mask and a causal one, spread over queries and keys as exporters do, and read by two layers.
SPELLED_OUT = """(float[1,T,16] x, int64[1,T] seen) => (float[1,T,16] y)
    <int64[4] heads = {1,-1,2,8}, int64[3] flat = {1,-1,16}, int64 one = {1},
    float low = {-1e32}, float none = {0}> {
    n = Shape<start=1>(seen)  square = Concat<axis=0>(n, n)  pad = Cast<to=9>(seen)
    all = Expand(pad, square)  visible = Trilu<upper=0>(all)  mask = Where(visible, none, low)
    h = Reshape(x, heads)  q = Transpose<perm=[0,2,1,3]>(h)  k = Transpose<perm=[0,2,3,1]>(h)
    s = MatMul(q, k)  m = Add(s, mask)  p = Softmax(m)  o = MatMul(p, q)
    t = MatMul(o, k)  u = Add(t, mask)  r = Softmax(u)  z = MatMul(r, q)
    back = Transpose<perm=[0,2,1,3]>(z)  y = Reshape(back, flat) }"""


def case(folder: Path, model: onnx.ModelProto, feeds: list[dict[str, np.ndarray]]) -> Path:
    write_case(folder / "case", model, feeds)
    return folder / "case/model.onnx"


@pytest.mark.parametrize("options", [["--threads=2"], ["--target=generic", "--optimize=ram"]], ids=" ".join)
def test_causal_attention_with_grouped_heads(options: list[str], tmp_path: Path) -> None:
    model = with_weights(f"({HEADS}) => (float[1,4,T,8] y) {{ y = Attention<is_causal=1>(q, k, v) }}")
    model.opset_import[0].version = 23
    feeds = [
        {"q": noise(1, 4, n, 8), "k": noise(1, 2, n, 8), "v": noise(1, 2, n, 8, seed=1)} for n in (1, 77, 200)
    ]
    words = [str(case(tmp_path, model, feeds)), "--dim=T<=4096", *options]
    found = report("inspect", *words)
    assert found["arena_bytes"] <= 2 << 20
    assert all("masked keys skipped" in kernel["schedule"] for kernel in found["kernels"] if kernel["macs"])
    onnxcc("verify", *words, f"--cc={SANITIZED} -march=native")


@pytest.mark.parametrize(("heads", "groups"), [(8, 2), (9, 3), (6, 1)])
def test_wide_groups_of_heads_share_one_copy_of_long_keys(heads: int, groups: int, tmp_path: Path) -> None:
    ports = f"float[1,{heads},T,64] q, float[1,{groups},T,64] k, float[1,{groups},T,64] v"
    model = with_weights(f"({ports}) => (float[1,{heads},T,64] y) {{ y = Attention<is_causal=1>(q, k, v) }}")
    model.opset_import[0].version = 23
    feeds = [
        {"q": noise(1, heads, n, 64), "k": noise(1, groups, n, 64), "v": noise(1, groups, n, 64, seed=1)}
        for n in (1, 150)
    ]
    words = [str(case(tmp_path, model, feeds)), "--dim=T<=4096", "--target=x86-avx2"]
    keys = groups * 4096 * 64 * 4
    assert report("inspect", *words)["arena_bytes"] <= keys + (13 << 20)
    assert report("inspect", *words, f"--max-ram={keys + (1 << 20)}")["compiles"]
    onnxcc("verify", *words, "--cc=tcc")
    # Below the size of the keys, they are read where they are.
    onnxcc("verify", *words, "--max-ram=200K", "--cc=tcc")


@pytest.mark.parametrize(
    ("masking", "mask"),
    [
        ("Add(s, mask)", np.triu(np.full((200, 200), -np.inf, np.float32), 1)),
        ("Where(mask, s, low)", np.tril(np.ones((1, 1, 200, 200), bool), 3)),
    ],
    ids=["added", "selected"],
)
def test_a_constant_causal_mask_skips_its_keys(masking: str, mask: np.ndarray, tmp_path: Path) -> None:
    graph = f"""(float[1,2,200,8] q, float[1,2,8,200] k) => (float[1,2,200,8] y) {{
        s = MatMul(q, k)  m = {masking}  p = Softmax(m)  y = MatMul(p, q) }}"""
    feeds = [{"q": noise(1, 2, 200, 8), "k": noise(1, 2, 8, 200, seed=1)}]
    file = case(tmp_path, with_weights(graph, mask=mask, low=np.array(-np.inf, np.float32)), feeds)
    found = report("inspect", file, "--max-ram=64K")
    assert found["weight_bytes"] == 0
    assert all("masked keys skipped" in kernel["schedule"] for kernel in found["kernels"] if kernel["macs"])
    onnxcc("verify", file, "--max-ram=64K")

    # One element out of line makes it an ordinary table.
    mask = mask.copy()
    mask[..., 100, 150] = mask[..., 1, 0]
    (tmp_path / "odd").mkdir()
    file = case(tmp_path / "odd", with_weights(graph, mask=mask, low=np.array(-np.inf, np.float32)), feeds)
    onnxcc("verify", file, "--max-ram=64K")


def test_spelled_out_attention_with_a_shared_mask(tmp_path: Path) -> None:
    feeds = [{"x": noise(1, n, 16), "seen": (np.arange(n) % 5 < 4).astype(np.int64)[None]} for n in (1, 70)]
    onnxcc(
        "verify",
        case(tmp_path, with_weights(SPELLED_OUT), feeds),
        "--dim=T<=2048",
        "--max-ram=1M",
        "--cc=tcc",
    )


@pytest.mark.parametrize(
    ("layer", "gates", "direction"), [("GRU", 3, "forward"), ("LSTM", 4, "bidirectional")]
)
def test_a_recurrent_layer_keeps_one_step(layer: str, gates: int, direction: str, tmp_path: Path) -> None:
    count = 2 if direction == "bidirectional" else 1
    graph = f"""(float[T,1,5] x) => (float[{count},1,8] y) <int64 last = {{-1}}> {{
        all = {layer}<hidden_size=8, direction="{direction}">(x, w, r)  y = Gather(all, last) }}"""
    model = with_weights(graph, w=noise(count, 8 * gates, 5), r=noise(count, 8 * gates, 8) / 3)
    file = case(tmp_path, model, [{"x": noise(n, 1, 5)} for n in (1, 30)])
    onnxcc("verify", file, "--dim=T<=1000", "--max-ram=1K", "--cc=tcc")


@pytest.mark.parametrize("budget", [[], ["--max-ram=160K"]], ids=["winograd", "chain"])
def test_a_bounded_image(budget: list[str], tmp_path: Path) -> None:
    graph = """(float[1,16,H,W] x) => (float[1,16,?,?] y) {
        a = Conv<pads=[1,1,1,1]>(x, u)  b = Relu(a)  c = Conv<pads=[1,1,1,1]>(b, v)  d = Add(c, b)
        y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(d) }"""
    model = with_weights(graph, u=noise(16, 16, 3, 3) / 12, v=noise(16, 16, 3, 3, seed=1) / 12)
    file = case(
        tmp_path, model, [{"x": noise(1, 16, *size)} for size in ((1, 1), (2, 3), (23, 30), (9, 120))]
    )
    words = [str(file), "--dim=H<=120", "--dim=W<=120", "--target=x86-avx2", *budget]
    schedules = " ".join(kernel["schedule"] for kernel in report("inspect", *words)["kernels"])
    assert ("bands" if budget else "exceptional tiles") in schedules
    onnxcc("verify", *words, "--cc=tcc")


def test_a_bounded_residual_block_overwrites_its_shortcut(tmp_path: Path) -> None:
    graph = """(float[1,1,H,W] x) => (float[1,16,1,1] y) {
        a = Conv<pads=[1,1,1,1]>(x, u)  top = GlobalMaxPool(a)  b = Sub(a, top)  s = Tanh(b)
        c = Conv<pads=[1,1,1,1]>(s, v)  d = Conv<pads=[1,1,1,1]>(c, v)  e = Add(d, s)
        mean = GlobalAveragePool(e)  f = Mul(e, mean)  g = Sin(f)  y = GlobalAveragePool(g) }"""
    model = with_weights(graph, u=noise(16, 1, 3, 3), v=noise(16, 16, 3, 3) / 12)
    file = case(
        tmp_path, model, [{"x": noise(1, 1, *size)} for size in ((1, 1), (64, 3), (23, 64), (64, 64))]
    )
    image = 64 * 64 * 16 * 4
    onnxcc("verify", file, "--dim=H<=64", "--dim=W<=64", f"--max-ram={image * 5 // 4}", f"--cc={SANITIZED}")


def test_antialiasing_costs_what_the_scale_asks(tmp_path: Path) -> None:
    graph = """(float[1,2,H,W] x) => (float[1,2,12,12] y) <int64[4] size = {1,2,12,12}> {
        y = Resize<mode="linear", antialias=1>(x, , , size) }"""
    file = case(
        tmp_path, with_weights(graph), [{"x": noise(1, 2, *size)} for size in ((5, 7), (100, 31), (13, 240))]
    )
    words = [str(file), "--dim=H<=240", "--dim=W<=240"]
    assert report("inspect", *words)["macs"] <= 2 * (12 * 240 + 12 * 12) * 40
    onnxcc("verify", *words)


def test_inspect_shows_the_kernels_of_a_model_over_its_budget(tmp_path: Path) -> None:
    file = case(
        tmp_path, with_weights(SPELLED_OUT), [{"x": noise(1, 3, 16), "seen": np.ones((1, 3), np.int64)}]
    )
    found = report("inspect", file, "--dim=T<=64", "--max-ram=100")
    assert not found["compiles"] and "--max-ram 100" in found["blockers"][0]["problem"]
    assert found["arena_bytes"] > 100 and sum(kernel["macs"] for kernel in found["kernels"]) == found["macs"]
