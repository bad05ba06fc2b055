"""The length of a cache may be 0 and any other size may not, whatever the declarations suggest."""

from pathlib import Path

import onnx
import pytest

from tests.cli.commands import report
from tests.importer.graphs import parse

GROW = "next = Concat<axis=0>(past, x) y = ReduceSum(next)"
KEEP = "next = Add(past, x) y = Neg(x)"
CASES = {
    "a cache": ("float[1] x", "Q", GROW, 0),
    "a cache whose length another input has": ("float[1] x, float[P] mask", "Q", GROW, 0),
    "a cache whose output is declared like its input": ("float[1] x", "P", GROW, 0),
    "a plain state": ("float[1] x", "P", KEEP, 1),
    "a plain state whose output is declared like a cache's": ("float[1] x", "Q", KEEP, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_the_least_size(name: str, tmp_path: Path) -> None:
    inputs, length_after, body, least = CASES[name]
    model = parse(f"g (float[P] past, {inputs}) => (float[1] y, float[{length_after}] next) {{ {body} }}")
    onnx.save(model, tmp_path / "m.onnx")
    compiled = report("compile", tmp_path / "m.onnx", "-o", tmp_path / "m", "--state=past=next", "--dim=P<=8")
    assert compiled["signature"]["size_ranges"] == [[least, 8]]
