"""Long sums do not drift, and a mean of integers does not overflow."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import onnxcc, write_model

VALUE = np.float32(1000.1)
# The graph, the shape of x, what y is as a multiple of VALUE, and further options.
SUMS = {
    "a whole tensor": ("(float[1000003] x) => (float[1] y) { y = ReduceMean(x) }", [1000003], [1], []),
    "columns": (
        "(float[70001,5] x) => (float[1,5] y) <int64[1] first = {0}> { y = ReduceSum(x, first) }",
        [70001, 5],
        [[70001] * 5],
        [],
    ),
    "planes that do not run on": (
        """(float[3,300,301] x) => (float[1,1,1] y)
            <int64[1] start = {1}, int64[1] end = {300}, int64[1] axis = {2}> {
            s = Slice(x, start, end, axis) y = ReduceMean(s) }""",
        [3, 300, 301],
        [[[1]]],
        [],
    ),
    "a bounded length": (
        "(float[N] x) => (float[1] y) { y = ReduceMean(x) }",
        [300001],
        [1],
        ["--dim=N<=5000000"],
    ),
    "a product": (
        "(float[2,200000] x) => (float[2,2] y) { y = Gemm<transB=1>(x, x) }",
        [2, 200000],
        np.full((2, 2), 200000 * VALUE),
        [],
    ),
    "a running sum": (
        "(float[300001] x) => (float[300001] y) <int64 first = {0}> { y = CumSum(x, first) }",
        [300001],
        np.arange(1, 300002),
        [],
    ),
    "a folded constant": (
        """(float[1] x) => (float[1] y) <int64[1] n = {500000}> {
            c = ConstantOfShape<value = float[1] {1000.1}>(n) m = ReduceMean(c) y = Add(x, m) }""",
        [1],
        [2],
        [],
    ),
}


@pytest.mark.parametrize("target", ["generic", "host"])
@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_does_not_drift(name: str, target: str, tmp_path: Path) -> None:
    graph, shape, multiple, options = SUMS[name]
    np.savez(tmp_path / "data.npz", x=np.full(shape, VALUE), y=np.float64(VALUE) * np.array(multiple))
    exact = ["--data", str(tmp_path / "data.npz"), "--atol=0", "--rtol=3e-5"]
    onnxcc("verify", write_model(tmp_path, graph), f"--target={target}", *exact, *options)


@pytest.mark.parametrize("name", ["int32", "uint32", "int64", "uint64"])
def test_a_mean_of_integers_is_exact(name: str, tmp_path: Path) -> None:
    low, high = np.iinfo(name).min, np.iinfo(name).max
    rows = [
        [high] * 3,
        [high, high - 1, high - 1],
        [low] * 3,
        [low, high, 6],
        [low + 1, low, high],
        [2, 2, 1],
    ]
    means = [[abs(sum(row)) // 3 * (1 if sum(row) > 0 else -1)] for row in rows]
    graph = f"({name}[6,3] x) => ({name}[6,1] y) <int64[1] last = {{1}}> {{ y = ReduceMean(x, last) }}"
    np.savez(tmp_path / "data.npz", x=np.array(rows, name), y=np.array(means, name))
    onnxcc("verify", write_model(tmp_path, graph), "--data", tmp_path / "data.npz")
