"""Operands that hold sizes."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.commands import report
from tests.importer.graphs import floats, parse


@pytest.mark.parametrize("node", ["ConstantOfShape(n)", "Tile(x, n)", "Expand(one, n)"])
def test_a_size_that_turns_negative_stops_the_run(node: str, tmp_path: Path) -> None:
    model = parse(f"""g (float[T] x) => (float[] y) <int64[1] three = {{3}}, float[1] one = {{1}}>
        {{ t = Shape(x) n = Sub(t, three) y = {node} }}""")
    onnx.save(model, tmp_path / "m.onnx")
    for length, failure in ((5, ""), (3, ""), (2, "ERR_SHAPE")):
        np.save(tmp_path / "x.npy", floats(length))
        options = ["--dim=T<=8", "--target=generic", "--data", str(tmp_path / "x.npy")]
        (verdict,) = report("verify", tmp_path / "m.onnx", *options, status=int(bool(failure)))["sets"]
        assert failure in (verdict["failure"] or "")
