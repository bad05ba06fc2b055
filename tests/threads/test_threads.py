"""--threads: the same bits as with one thread, whoever runs the parts and in whatever order."""

from pathlib import Path
from typing import Any

import pytest

from tests.cli.commands import DIGITS, onnxcc, report
from tests.layers import save_model
from tests.product import CORPUS_MODELS, STRICT_C99, Need, run, verify

Layers = tuple[str, dict[str, tuple[int, ...]]]  # The text of a model, and the shapes of its weights.

MAIN = Path(__file__).with_name("main.c")
# Edges, a depthwise layer, a residual in place, a part of a Concat, pooling, and a product with one row.
CNN: Layers = (
    """(float[1, 8, 37, 30] x) => (float[1, 200] y) {
       a = Conv<pads = [1, 1, 1, 1]>(x, wa)  b = Conv<pads = [1, 1, 1, 1], group = 24>(a, wb)
       c = Conv(b, wc)  d = Add(c, a)  e = Tanh(d)  f = Concat<axis = 1>(e, b)
       g = MaxPool<kernel_shape = [3, 3], strides = [4, 4]>(f)  h = Flatten(g)
       y = Gemm<transB = 1>(h, wy) }""",
    {"wa": (24, 8, 3, 3), "wb": (24, 1, 3, 3), "wc": (24, 24, 1, 1), "wy": (200, 48 * 9 * 7)},
)
# The dot instructions read it through a panel, which is scratch.
QUANTISED: Layers = (
    """(float[1, 5, 31, 31] x) => (float[1, 40, 31, 31] y) <float s = {0.02}, uint8 z = {120}, int8 o = {0}> {
       q = QuantizeLinear(x, s, z)  k = QuantizeLinear(w, s, o)
       r = QLinearConv<pads = [1, 1, 1, 1]>(q, s, z, k, s, o, s, z)  y = DequantizeLinear(r, s, z) }""",
    {"w": (40, 5, 3, 3)},
)
ATTENTION: Layers = (
    """(float[n, 64] x) => (float[n, 64] y) <int64 axis = {0}> {
       q = MatMul(x, w)  t = Transpose(x)  s = MatMul(q, t)  p = Softmax(s)  v = MatMul(p, x)
       y = CumSum(v, axis) }""",
    {"w": (64, 64)},
)
OPENMP = ["-fopenmp"]
BACKWARDS = ["-DMANY_PARALLEL_FOR=backwards"]
PTHREADS = ["-DMANY_PARALLEL_FOR=with_pthreads"]


def compare(folder: Path, model: Layers, threads: str, options: list[str], compilers: list[list[str]]) -> Any:
    """Returns the report of the threaded code."""
    file = save_model(folder, model[0], **model[1])
    onnxcc("compile", file, "-o", folder / "one", *options)
    found = report("compile", file, "-o", folder / "many", "--threads", threads, *options)
    for cc in compilers:
        flags = [*cc, *STRICT_C99, "-O1", *found["c_flags"].split(), "-pthread", "-I."]
        run(*flags, MAIN, "one.c", "many.c", "-lm", cwd=folder)
        run(folder / "a.out")
    return found


def split(found: Any) -> set[str]:
    return {node["type"] for k in found["kernels"] if "threads" in k["schedule"] for node in k["nodes"]}


def test_layers(tmp_path: Path) -> None:
    found = compare(tmp_path, CNN, "3", [], [["gcc", *OPENMP]])
    assert {"Conv", "Gemm"} <= split(found)
    assert found["threads"] == 3


def test_any_order_and_any_compiler(tmp_path: Path, need: Need) -> None:
    need("tcc")
    found = compare(tmp_path, CNN, "7", ["--target", "generic"], [["tcc"], ["tcc", *BACKWARDS]])
    assert {"Conv", "Tanh", "MaxPool", "Gemm"} <= split(found)


def test_each_thread_has_its_own_scratch(tmp_path: Path) -> None:
    options = ["--target", "cortex-m4"]
    file = save_model(tmp_path, QUANTISED[0], **QUANTISED[1])
    onnxcc("compile", file, "-o", tmp_path / "one", *options)
    assert "QLinearConv" in split(
        report("compile", file, "-o", tmp_path / "many", "--threads", "4", *options)
    )
    assert "call->panel + " in (tmp_path / "many.c").read_text()
    run(
        "gcc",
        *STRICT_C99,
        *PTHREADS,
        "-fsanitize=thread",
        "-I.",
        MAIN,
        "one.c",
        "many.c",
        "-lm",
        cwd=tmp_path,
    )
    run(tmp_path / "a.out")


def test_run_time_sizes_and_ordered_writes(tmp_path: Path) -> None:
    found = compare(
        tmp_path, ATTENTION, "2", ["--dim", "n<=300", "--target", "generic"], [["gcc", *BACKWARDS]]
    )
    assert {"MatMul", "Softmax"} <= split(found)
    assert "CumSum" not in split(found)


def test_with_least_ram(tmp_path: Path, need: Need) -> None:
    need("tcc")
    compare(tmp_path, CNN, "2", ["--optimize", "ram", "--target", "generic"], [["tcc", *BACKWARDS]])


def test_verify_uses_openmp_where_there_is_one(tmp_path: Path, need: Need) -> None:
    need("tcc")
    words: list[str | Path] = [
        "verify",
        save_model(tmp_path, QUANTISED[0], **QUANTISED[1]),
        "--threads",
        "2",
        "--target",
        "generic",
    ]
    assert "-fopenmp" in report(*words)["tools"]
    serial = report(*words, "--cc", "tcc")
    assert "-fopenmp" not in serial["tools"] and any("OpenMP" in note for note in serial["notes"])


def test_layers_beyond_the_cache_are_split_and_not_chained(tmp_path: Path) -> None:
    text = "(float[1, 8, 128, 128] x) => (float[1, 8, 128, 128] y) { a = Conv(x, wa)  y = Conv(a, wb) }"
    model = save_model(tmp_path, text, wa=(48, 8, 1, 1), wb=(8, 48, 1, 1))
    for threads, sign in (("1", "bands"), ("2", "2 threads")):
        kernels = report("inspect", model, "--target=x86-avx2", "--threads", threads)["kernels"]
        assert [sign in kernel["schedule"] for kernel in kernels if kernel["macs"]] == [True, True]


def test_small_kernels_stay_whole(tmp_path: Path) -> None:
    model = save_model(tmp_path, "(float[64] x) => (float[64] y) { y = Tanh(x) }")
    found = report("compile", model, "-o", tmp_path / "m", "--threads", "2")
    assert not split(found) and len(found["notes"]) == 1
    onnxcc("inspect", DIGITS, "--threads", "0", status=2)


@pytest.mark.full
@pytest.mark.parametrize("folder", CORPUS_MODELS, ids=lambda folder: folder.name)
def test_corpus(folder: Path) -> None:
    verify(folder, "--threads", "2")
