"""The benchmark's single operators, at small and odd sizes, are right on every vector target."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from tests.bench.operators import FAMILIES, Maker, Operator, blocks
from tests.cli.commands import report, used_fallback, verdict
from tests.golden.vector_targets import VECTOR_BUILDS, Build
from tests.operators.oracle import Array, Case, Feed, giving, runtime, write_case
from tests.product import SANITIZED, Need, verify

BUILDS = VECTOR_BUILDS | {"sanitized": Build("host", f"{SANITIZED} -march=native")}


def side_by_side(family: str) -> Operator:
    """One model for the whole family, since most of a test's time is the C compiler's start."""
    graph, feed = onnx.helper.make_graph([], family, [], []), {}
    for name, make in FAMILIES[family].items():
        model, inputs = make(Maker(large=False))
        graph.MergeFrom(onnx.compose.add_prefix_graph(model.graph, f"{name}: "))
        feed |= {f"{name}: {key}": value for key, value in inputs.items()}
    opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_right(family: str, build: str, tmp_path: Path, need: Need) -> None:
    model, feed = side_by_side(family)
    write_case(tmp_path / "case", model, [feed])
    found = verdict(tmp_path / "case", *BUILDS[build].options(need))
    assert used_fallback(found) == (build == "plain-c")


@pytest.mark.parametrize("build", ["host", "x86-as-avx2", "neon-dot"])
def test_narrow_weights_serve_any_number_of_rows(build: str, tmp_path: Path, need: Need) -> None:
    """A decoder's prompt has many rows and its later steps have one. They take different kernels."""
    model, feed = side_by_side("narrow weights")
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = "rows"
    counts = (1, 2, 7, 50, 64)
    feeds = [{name: x.take(range(rows), 0, mode="wrap") for name, x in feed.items()} for rows in counts]
    write_case(tmp_path / "case", model, feeds)
    verify(tmp_path / "case", "--dim", "rows<=64", *BUILDS[build].options(need))


@pytest.mark.parametrize("inverse", [0, 1])
def test_a_transform_of_run_time_length(inverse: int, tmp_path: Path) -> None:
    """The last length would take the definition 10^10 steps, and its squares do not fit 32 bits."""
    signals = [Maker(large=False).x(2, n, 2) for n in (1, 2, 3, 32, 33, 127, 128, 129, 1000, 100_003)]
    model = Case("DFT", 17, signals[:1], {"axis": 1, "inverse": inverse}, varying=[(0, 1)]).model()

    def transform(_: None, feed: Feed) -> list[Array]:
        y = (np.fft.ifft if inverse else np.fft.fft)(feed["x0"].astype(np.float64) @ [1, 1j])
        return [np.stack([y.real, y.imag], -1).astype(np.float32)]

    write_case(
        tmp_path / "case", model, [{"x0": x} for x in signals], lambda _: SimpleNamespace(run=transform)
    )
    verify(tmp_path / "case", "--dim", "N<=100003", "--cc", "cc -O2 -fsanitize=address,undefined")


@pytest.mark.parametrize("option", ["--max-ram=8K", "--pool=sram=8K", "--optimize=ram"])
def test_a_transform_of_run_time_length_can_be_small(option: str, tmp_path: Path) -> None:
    case = Case("DFT", 17, [Maker(large=False).x(1, 9, 2)], {"axis": 1}, varying=[(0, 1)])
    write_case(tmp_path / "case", case.model(), case.feeds())
    found = report("inspect", tmp_path / "case/model.onnx", "--dim=N<=257", option)
    assert found["arena_bytes"] < 8192


def test_rounding_an_infinity_to_bytes_spoils_only_its_row(tmp_path: Path) -> None:
    model, feed = blocks(Maker(large=False), rows=3, level=4)
    (expected,) = runtime(model).run(None, feed)
    feed["x0"][1, 5], expected[1] = np.inf, np.nan
    write_case(tmp_path / "case", model, [feed], giving([expected]))
    verify(tmp_path / "case")
