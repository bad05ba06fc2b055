"""The Python package, from the sources."""

import ast
import graphlib
import platform
import shutil
import sys
import unittest
import warnings
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx.backend.test
import pytest

import onnxcc
import onnxcc.backend
from tests.cli.commands import DIGITS, parse_model
from tests.product import ROOT, run, tensors


def digits_sample() -> list[Any]:
    """The input and the expected output of the digits model."""
    return [onnx.numpy_helper.to_array(tensors(DIGITS.parent, side)[0]) for side in ("input", "output")]


def imported_modules(source: Path) -> set[str]:
    """The package's own modules that a file imports anywhere, also inside a function or only for types."""
    names = set()
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{source} has a relative import"
            names.add(node.module)
    return {name.partition(".")[2] or "__init__" for name in names if name.partition(".")[0] == "onnxcc"}


def test_the_modules_import_one_another_without_a_cycle() -> None:
    imports = {source.stem: imported_modules(source) for source in (ROOT / "python/onnxcc").glob("*.py")}
    assert "_library" in imports["_compile"], "an import inside a function counts too"
    # Python runs __init__ before any module of the package, so a module that imports it closes a cycle.
    assert [module for module, used in imports.items() if "__init__" in used] == []
    graphlib.TopologicalSorter(imports).prepare()  # This raises a CycleError that names the cycle.


def test_the_command_starts_without_numpy_and_onnx() -> None:
    script = "import sys, onnxcc.__main__; print(sorted({'numpy', 'onnx'} & set(sys.modules)))"
    assert run(sys.executable, "-c", script, cwd=ROOT / "python").strip() == "[]"


def test_compile_and_load_a_file() -> None:
    compiled = onnxcc.compile(DIGITS, name="digits")
    assert "digits_run" in compiled.header and compiled.inputs[0].shape == [1, 1, 8, 8]
    image, golden = digits_sample()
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


@pytest.mark.parametrize("options", [["--io=arena"], ["--io=arena", "--pool=fast=16", "--pool=slow=1K:2"]])
def test_ports_in_the_arena(options: list[str]) -> None:
    proto = parse_model("""(int32[N,2] x, int32[2] s) => (int32[2,N] y, int32[2] t) {
        y = Transpose(x) t = Add(s, s) }""")
    model = onnxcc.compile(proto, bounds={"N": 4}, options=options).load()
    x = np.arange(2000).reshape(-1, 2)
    first, second = model(x[:3], [1, 2]), model(x[4:8], [3, 4])
    assert [y.tolist() for y in first + second] == [x[:3].T.tolist(), [2, 4], x[4:8].T.tolist(), [6, 8]]
    with pytest.raises(onnxcc.Error, match="MODEL_ERR_SIZE"):
        model(x, [1, 2])


def test_shapes_that_depend_on_the_data() -> None:
    model = onnxcc.compile(parse_model("(float[4] x) => (int64[1,n] y) { y = NonZero(x) }")).load()
    assert model([0, 1, 0, 2])[0].tolist() == [[1, 3]]
    assert model([0, 0, 0, 0])[0].shape == (1, 0)


def test_shapes_that_follow_from_sizes() -> None:
    proto = parse_model("(float[N] x) => (float[M] y) { y = Concat<axis=0>(x, x) }")
    assert onnxcc.compile(proto, bounds={"N": 4}).load()([1, 2])[0].tolist() == [1, 2, 1, 2]


def test_strings() -> None:
    proto = parse_model("(string[2] a, string[2] b) => (string[2] y) { y = StringConcat(a, b) }")
    model = onnxcc.compile(proto, options=["--capacity=string=8"]).load()
    assert model(["a", ""], np.array(["\u00e9", "12345678"]))[0].tolist() == ["a\u00e9", "12345678"]
    with pytest.raises(ValueError, match="more than 8 bytes"):
        model(["123456789", ""], ["", ""])


def test_sequences() -> None:
    proto = parse_model("(seq(float[2]) s, float[2] x) => (seq(float[2]) t) { t = SequenceInsert(s, x) }")
    model = onnxcc.compile(proto, options=["--capacity=sequence=3"]).load()
    assert [item.tolist() for item in model([[1, 2]], [3, 4])[0]] == [[1, 2], [3, 4]]


@pytest.fixture(name="saved_digits")
def save_digits(tmp_path: Path) -> Path:
    (tmp_path / "m.json").write_text("mine")
    onnxcc.compile(DIGITS, name="m", options=["--weights=file"]).save(tmp_path)
    return tmp_path / "m"


def is_digits(model: Any) -> bool:
    image, golden = digits_sample()
    return np.allclose(model(image)[0], golden, atol=1e-5)


def test_what_was_saved_loads_without_a_compiler(saved_digits: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("PATH", "CC", "ONNXCC"):
        monkeypatch.setenv(name, str(saved_digits / "nothing"))
    assert is_digits(onnxcc.load(saved_digits)) and is_digits(onnxcc.load(saved_digits.parent))


def test_a_saved_source_is_built_if_no_library_was(tmp_path: Path) -> None:
    onnxcc.compile(DIGITS, target="cortex-m4").save(tmp_path)
    assert not list(tmp_path.glob("*.so")) and is_digits(onnxcc.load(tmp_path))


@pytest.mark.parametrize(
    ("ending", "contents", "cause"),
    [
        (".onnxcc.so", "other", "not the library"),
        (".onnxcc.json", '{"onnxcc": 1', "damaged"),
        (".onnxcc.json", '{"onnxcc": 2}', "newer onnxcc"),
    ],
)
def test_a_damaged_save_is_refused(saved_digits: Path, ending: str, contents: str, cause: str) -> None:
    Path(f"{saved_digits}{ending}").write_text(contents)
    with pytest.raises(onnxcc.Error, match=cause):
        onnxcc.load(saved_digits)


def test_a_save_of_version_1_keeps_loading() -> None:
    model = onnxcc.load(Path(__file__).with_name("saved_v1"))
    assert [model([1, 2])[0].tolist() for _ in range(2)] == [[1, 2], [1, 2, 1, 2]]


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
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".c", ".h", ".json", ".onnx"]


def test_saving_replaces_only_what_onnxcc_wrote(tmp_path: Path) -> None:
    compiled = onnxcc.compile(DIGITS, name="m", options=["--weights=file", "--backend=onnx,match=Gemm"])
    (tmp_path / "m.h").write_text("int mine;")
    with pytest.raises(FileExistsError, match=r"m\.h"):
        compiled.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["int mine;"]
    (tmp_path / "m.h").write_text("")
    compiled.save(tmp_path)
    compiled.save(tmp_path)
    assert (tmp_path / "m.h").read_text() == compiled.header


def test_the_official_runner() -> None:
    names = ["add", "reshape_negative_dim", "nonzero_example", "sequence_insert_at_back", "string_concat"]
    with warnings.catch_warnings(action="ignore"):
        cases = onnx.backend.test.BackendTest(onnxcc.backend.Backend).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    unittest.TestSuite(cases(f"test_{name}_cpu") for name in names).run(result)
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (len(names), [], [], [])


def test_one_node_through_the_backend() -> None:
    x = np.array([[1, -2, 3]], np.float32)
    make_node, run_node = onnx.helper.make_node, onnxcc.backend.run_node
    clip = make_node("Clip", ["x", "", "most"], ["y"])
    assert run_node(clip, [x, np.float32(2)], "CPU:0")[0].tolist() == [[1, -2, 2]]
    assert run_node(make_node("Mul", ["x", "x"], ["y"]), [x, x])[0].tolist() == [[1, 4, 9]]
    assert run_node(make_node("Clip", ["x"], ["y"], min=0.0), x, opset_version=6)[0].tolist() == [[1, 0, 3]]
    assert run_node(make_node("SequenceLength", ["s"], ["n"]), [[x, x]])[0] == 2
    with pytest.raises(ValueError, match="no device CUDA:0"):
        run_node(clip, [x, np.float32(2)], "CUDA:0")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("float8e5m2", ml_dtypes.float8_e5m2),
        ("int4", ml_dtypes.int4),
    ],
)
def test_narrow_types(name: str, dtype: Any) -> None:
    proto = parse_model(f"""({name}[3] x, float[3] f) => (float[3] wide, {name}[3] narrow) {{
        wide = Cast<to=1>(x) narrow = CastLike(f, x) }}""")
    values = np.array([-6, 1, 7], np.float32)
    model = onnxcc.compile(proto).load()
    # The last is how onnx 1.17 and 1.18 hand out such a tensor.
    bits = f"u{np.dtype(dtype).itemsize}"
    fielded = values.astype(dtype).view(np.dtype((bits, [(name.removeprefix("float8"), bits)])))
    results = [model(x, values) for x in (values, values.astype(dtype), fielded)]
    for wide, narrow in [*results, onnxcc.run(proto, [values, values]).values()]:
        assert narrow.dtype == dtype and wide.tolist() == narrow.astype(np.float32).tolist() == [-6, 1, 7]


def test_a_value_that_four_bits_cannot_hold() -> None:
    with pytest.raises(TypeError, match="cannot hold"):
        onnxcc.run(parse_model("(int4[1] x) => (float[1] y) { y = Cast<to=1>(x) }"), [[9]])


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64"
)
def test_code_that_this_processor_cannot_run() -> None:
    # It goes below Compiled.load(), because importing NumPy and ONNX under the emulator takes half a minute.
    script = f"""
import ctypes, onnxcc
from onnxcc._build import open_library
compiled = onnxcc.compile({str(DIGITS)!r}, target="x86-avx512")
image, scores = (ctypes.c_float * 64)(), (ctypes.c_float * 10)()
arena = ctypes.create_string_buffer(compiled.arena_bytes + 64)
aligned = ctypes.byref(arena, -ctypes.addressof(arena) % 64)
open_library(compiled._library(None)).model_run(aligned, image, scores)
print(round(sum(scores), 3))
try:
    compiled._library("cc -march=skylake-avx512")
except onnxcc.Error as error:
    print(error)
"""
    said = run("qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script, cwd=ROOT / "python")
    assert "1.0\n" in said and "avx512f, which this processor lacks" in said
