"""What is read from disk: invalid or damaged models, external data, options and NumPy files."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.importer.graphs import agree, compile_in, floats, onnxcc, parse

USAGE, INVALID, UNSUPPORTED = 2, 3, 4


def graph(body: str, inputs: str = "float[2,2] x", opset: int = 20) -> onnx.ModelProto:
    return parse(f"g ({inputs}) => (float[] y) {{ {body} }}", opset)


def with_weight(**fields: Any) -> onnx.ModelProto:
    model = graph("y = Add(x, w)")
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, **fields)
    return model


def external(location: str, offset: str = "0") -> onnx.ModelProto:
    entries = [{"key": "location", "value": location}, {"key": "offset", "value": offset}]
    return with_weight(dims=[2], data_location=onnx.TensorProto.EXTERNAL, external_data=entries)


def calling(count: int, body: str) -> onnx.ModelProto:
    """Functions F0, F1 and so on, in whose bodies NEXT is the following one."""
    head = '<domain: "local", opset_import: ["": 20, "local": 1]>'
    functions = [
        f"{head} F{k} (x) => (y) {{ {body.replace('NEXT', f'local.F{k + 1}')} }}" for k in range(count)
    ]
    return parse("g (float[2] x) => (float[2] y) { y = local.F0(x) }" + " ".join(functions))


REFUSALS: dict[str, tuple[onnx.ModelProto | bytes, int, list[str]]] = {
    "empty": (b"", INVALID, ["empty"]),
    "truncated": (graph("y = Relu(x)").SerializeToString()[:30], INVALID, ["truncated"]),
    "page": (b"\n<html></html>", INVALID, ["HTML"]),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", INVALID, ["git lfs pull"]),
    "short weight": (with_weight(dims=[4], float_data=[1]), INVALID, ["'w'"]),
    "negative weight": (with_weight(dims=[-2, -1], float_data=[1, 2]), INVALID, ["'w'"]),
    "overflowing weight": (with_weight(dims=[2**40, 2**40]), INVALID, ["'w'"]),
    "data above": (external("../w.bin"), INVALID, ["outside"]),
    "data at a root": (external("/w.bin"), INVALID, ["outside"]),
    "data past the end": (external("model.onnx", str(2**63 - 1)), INVALID, ["truncated"]),
    "cycle": (graph("a = Add(x, y) y = Relu(a)"), INVALID, ["cycle"]),
    "twice": (graph("y = Relu(x) y = Neg(x)"), INVALID, ["'y' is defined twice"]),
    "wrong output type": (graph("y = Cast<to=7>(x)"), INVALID, ["declared as f32"]),
    "recursion": (calling(1, "y = local.F0(x)"), INVALID, ["calls itself"]),
    "expansion": (calling(40, "a = NEXT(x) y = NEXT(a)"), UNSUPPORTED, ["expands"]),
    "nesting": (calling(100, "y = NEXT(x)"), UNSUPPORTED, ["nest"]),
    "surplus input": (graph("y = Add(x, x, x)"), INVALID, ["no input 2"]),
    "surplus factor": (graph("y = MatMul(x, x, x)"), INVALID, ["no input 2"]),
    "surplus after a gap": (graph("y = Softmax(x, , x)"), INVALID, ["no input 2"]),
    "bounds of a later opset": (graph("y = Clip(x, x)", opset=10), INVALID, ["no input 1"]),
    "strings as indices": (graph("y = Gather(x, s)", "float[2] x, string[1] s"), INVALID, ["strings"]),
    "attribute": (graph("y = Relu<leak = 1>(x)"), UNSUPPORTED, ["'leak'"]),
    "opset": (graph("y = Relu(x)", opset=30), UNSUPPORTED, ["opset 30"]),
    "every blocker": (
        graph(
            "a = local.Up(x) b = local.Down(a) c = Reshape(z, s) y = Add(b, c)",
            "float[1,T] x, float[4] z, int64[2] s",
        ),
        UNSUPPORTED,
        ["--dim T=N", "local.Up", "local.Down", "--const s=FILE"],
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal(name: str, tmp_path: Path) -> None:
    model, expected, words = REFUSALS[name]
    status, said = compile_in(tmp_path, model)
    assert status == expected and all(word in said for word in words), said


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--dim T=3 --const s=-1", 0),
        ("--dim x:1<=8 --const s=-1", 0),
        ("--shape x=2x3 --const s=6", 0),
        ("--dim T=3 --outputs a", 0),
        ("--const s=-1", UNSUPPORTED),
        ("--dim Q=3", USAGE),
        ("--shape x=6", USAGE),
        ("--shape x=2x3 --dim T=4", USAGE),
        ("--dim T=3 --const s=1,3", USAGE),
        ("--dim T=3 --outputs nothing", USAGE),
    ],
)
def test_options(options: str, expected: int, tmp_path: Path) -> None:
    model = graph("a = Relu(x) y = Reshape(a, s)", "float[B,T] x, int64[1] s")
    status, said = compile_in(tmp_path, model, *options.split())
    assert status == expected, said


def test_links_to_external_data(tmp_path: Path) -> None:
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    (blobs / "1").write_bytes(bytes(8))
    (snapshot / "w.bin").symlink_to(blobs / "1")
    status, said = compile_in(snapshot, external("w.bin"))
    assert status == INVALID and "link" in said
    # In a Hugging Face cache the model is a link into the same folder.
    (snapshot / "model.onnx").rename(blobs / "2")
    (snapshot / "model.onnx").symlink_to(blobs / "2")
    assert compile_in(snapshot, external("w.bin"))[0] == 0


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_initializer(indices: Any) -> None:
    model = graph("y = Add(x, w)")
    values = numpy_helper.from_array(floats(2), "w")
    positions = numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, [2, 2]))
    agree(model, {"x": floats(2, 2)})


def test_header_gives_the_quantisation(tmp_path: Path) -> None:
    model = parse("""g (int8[2,2] x) => (uint8[4] y)
        <float a = {0.125}, int8 z = {-37}, float b = {0.375}, uint8 u = {93}, int64[1] flat = {4}> {
        t = Transpose(x) f = DequantizeLinear(t, a, z) q = QuantizeLinear(f, b, u) y = Reshape(q, flat) }""")
    assert compile_in(tmp_path, model)[0] == 0
    assert all(number in (tmp_path / "m.h").read_text() for number in ("0.125", "-37", "0.375", "93"))


@pytest.mark.parametrize("form", ["plain", "fortran", "big-endian", "double", "npz", "compressed"])
def test_numpy_data(form: str, tmp_path: Path) -> None:
    onnx.save(graph("y = Neg(x)", "float[2,3,4] x"), tmp_path / "model.onnx")
    x = floats(2, 3, 4)
    stored = {"fortran": np.asfortranarray(x), "big-endian": x.astype(">f4"), "double": x.astype(float)}.get(
        form, x
    )
    if form in ("npz", "compressed"):
        (np.savez if form == "npz" else np.savez_compressed)(tmp_path / "data.npz", y=-x, x=x)
    else:
        np.save(tmp_path / "x.npy", stored)
        np.save(tmp_path / "y.npy", -x)
    data = [word for path in tmp_path.glob("*.np?") for word in ("--data", str(path))]
    done = onnxcc("verify", tmp_path / "model.onnx", *data)
    assert done.returncode == 0, done.stdout + done.stderr


def test_numpy_strings(tmp_path: Path) -> None:
    onnx.save(
        parse("g (string[2] a, string[2] b) => (string[2] y) { y = StringConcat(a, b) }"), tmp_path / "m.onnx"
    )
    np.savez(
        tmp_path / "data.npz", np.array(["é", "日本"]), np.array([b"xyz", b""]), np.array(["éxyz", "日本"])
    )
    done = onnxcc("verify", tmp_path / "m.onnx", "--data", tmp_path / "data.npz")
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_unused_initializer_may_be_of_any_type(tmp_path: Path) -> None:
    model = graph("y = Relu(x)")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(2, np.complex64), "w"))
    assert compile_in(tmp_path, model)[0] == 0
    model.graph.node[0].input[0] = "w"
    assert compile_in(tmp_path, model)[0] == UNSUPPORTED


def test_pads_that_have_no_effect_are_noted(tmp_path: Path) -> None:
    model = graph('y = Conv<auto_pad="VALID", pads=[1,1]>(x, x)', "float[1,1,3] x")
    status, said = compile_in(tmp_path, model)
    assert status == 0 and "pads has no effect" in said
