"""The Python package, from the sources."""

import unittest
import warnings
from pathlib import Path

import numpy as np
import onnx.backend.test
import pytest

import onnxcc
import onnxcc.backend
from tests.cli.commands import DIGITS, parse_model
from tests.product import ONNXCC, tensors


@pytest.fixture(autouse=True)
def built_compiler(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ONNXCC", str(ONNXCC))


def test_compile_and_load_a_file() -> None:
    compiled = onnxcc.compile(DIGITS, name="digits")
    assert "digits_run" in compiled.header and compiled.inputs[0].shape == [1, 1, 8, 8]
    (image,), (golden,) = (
        map(onnx.numpy_helper.to_array, tensors(DIGITS.parent, k)) for k in ("input", "output")
    )
    model = compiled.load()
    np.testing.assert_allclose(model(image=image.astype(np.float64))[0], golden, atol=1e-5)
    with pytest.raises(ValueError, match="not of shape"):
        model(image[0])


def test_sizes_at_run_time() -> None:
    proto = parse_model("(int32[N,2] x) => (int32[2,N] y) { y = Transpose(x) }")
    model = onnxcc.compile(proto, target="generic", bounds={"N": 4}).load()
    x = np.arange(10).reshape(5, 2)
    np.testing.assert_array_equal(model(x[:3])[0], x[:3].T)
    with pytest.raises(onnxcc.Error, match="MODEL_ERR_SIZE"):
        model(x)
    with pytest.raises(TypeError, match="cannot hold"):
        model(x[:3] + 0.5)


def test_a_refusal_has_its_status() -> None:
    with pytest.raises(onnxcc.Error, match="Frob") as raised:
        onnxcc.compile(parse_model("(float[2] x) => (float[2] y) { y = com.acme.Frob(x) }"))
    assert raised.value.status == 4


def test_slips_are_named(tmp_path: Path) -> None:
    with pytest.raises(TypeError, match="list of strings"):
        onnxcc.compile(DIGITS, outputs="ab")
    (tmp_path / "page.onnx").write_text("<html></html>")
    with pytest.raises(onnxcc.Error, match="web page"):
        onnxcc.run(tmp_path / "page.onnx", [])


def test_one_array_and_code_for_another_machine() -> None:
    proto = parse_model("(float[1,2] x) => (float[1,2] y) { y = Neg(x) }")
    assert onnxcc.run(proto, np.ones((1, 2)))["y"].tolist() == [[-1, -1]]
    assert onnxcc.compile(proto, target="cortex-m4").load()(np.ones((1, 2)))[0].tolist() == [[-1, -1]]


def test_regions_are_saved_beside_the_pair(tmp_path: Path) -> None:
    onnxcc.compile(DIGITS, options=["--backend", "onnx,match=Gemm"]).save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".c", ".h", ".onnx"]


def test_the_official_runner() -> None:
    names = ["add", "reshape_negative_dim", "nonzero_example", "sequence_insert_at_back", "string_concat"]
    with warnings.catch_warnings(action="ignore"):
        cases = onnx.backend.test.BackendTest(onnxcc.backend.Backend).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    unittest.TestSuite(cases(f"test_{name}_cpu") for name in names).run(result)
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (len(names), [], [], [])
