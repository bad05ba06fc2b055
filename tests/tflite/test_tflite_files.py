"""What surrounds the operators of a .tflite file: its signature, its storage, and what is refused."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as s
from flatbuffers import flexbuffers

import onnxcc
from tests.product import ONNXCC, STRICT_C99, run
from tests.tflite import stateful_models
from tests.tflite.builder import BOOL, F32, Graph, Kind, Model, check, litert
from tests.tflite.operator_models import I8

INVALID, UNSUPPORTED = 3, 4


def dense(**fields):
    model = Model()
    g = model.main
    inputs = [g.input((1, 4), **fields), g.weights((3, 4)), None]
    g.output(g.one("FULLY_CONNECTED", inputs, (1, 3), F32, s.FullyConnectedOptionsT()))
    return model


def streaming():
    model = Model()
    stateful_models.streaming_convolution(model.main)
    return model


def refusal(model, status):
    with pytest.raises(onnxcc.Error) as error:
        onnxcc.compile(model if isinstance(model, bytes) else model.bytes())
    assert error.value.status == status, error.value
    return str(error.value)


def test_ports_keep_their_order_scales_and_signature_names():
    model = Model()
    g = model.main
    a, b = g.input((1, 2, 2, 3), I8, name="same"), g.input((2,), name="same")
    y = g.op("QUANTIZE", [a], [g.tensor((1, 2, 2, 3), Kind("u8", 0.5, 9), name="same")])[0]
    g.output(y, b)
    inputs = [s.TensorMapT("gain", b.number), s.TensorMapT("image", a.number)]
    outputs = [s.TensorMapT("echo", b.number), s.TensorMapT("pixels */", y.number)]
    model.table.signatureDefs = [s.SignatureDefT(inputs, outputs, "serving_default", 0)]
    compiled = check(model)
    assert [(port.name, port.type, port.zero_point) for port in compiled.inputs + compiled.outputs] == [
        ("image", "i8[1, 2, 2, 3]", -7),
        ("gain", "f32[2]", None),
        ("pixels */", "u8[1, 2, 2, 3]", 9),
        ("echo", "f32[2]", None),
    ]
    assert compiled.outputs[0].scale == 0.5


def test_open_dimensions_take_the_stored_size_or_an_option():
    model = dense(shapeSignature=[-1, -1])
    assert check(model).inputs[0].shape == [1, 4]
    call = onnxcc.compile(model.bytes(), bounds={"batch": 3}).load()
    rows = model.frames(3)
    expected = np.concatenate([outputs[0] for outputs in litert(model, rows)])
    np.testing.assert_allclose(call(np.concatenate([row[0] for row in rows]))[0], expected, rtol=1e-5)


def test_reset_restores_what_call_once_assigned():
    model = streaming()
    call, frames = onnxcc.compile(model.bytes()).load(), model.frames(3)
    first = [call(*frame)[0].tolist() for frame in frames]
    assert call(*frames[0])[0].tolist() != first[0]
    call.reset()
    assert [call(*frame)[0].tolist() for frame in frames] == first


def test_every_command_takes_it_under_any_name(tmp_path):
    model = streaming()
    path = model.save(tmp_path).rename(tmp_path / "wake.bin")
    frames = model.frames(6)
    data = {"input_0": [frame[0] for frame in frames], "output_0": [y[0] for y in litert(model, frames)]}
    np.savez(tmp_path / "frames.npz", **data)
    assert "golden" in run(ONNXCC, "verify", path, "--data", tmp_path / "frames.npz", "--per-node")
    run(ONNXCC, "compile", path, "--selftest", tmp_path / "frames.npz", "-o", tmp_path / "wake")
    run("cc", *STRICT_C99, "-c", tmp_path / "wake.c", "-o", tmp_path / "wake.o")
    assert "CONV_2D" in run(ONNXCC, "inspect", path)
    run(ONNXCC, "bench", path, "--seconds=0.01")
    run(ONNXCC, "tune", path, "--candidates=2", "-o", tmp_path / "wake.tuning")
    got = onnxcc.run(path, frames[0])
    assert np.abs(next(iter(got.values())).astype(int) - data["output_0"][0]).max() <= 1
    # The frames differ from the first on, so state that was not carried would show.
    np.savez(tmp_path / "frames.npz", input_0=data["input_0"], output_0=data["output_0"][::-1])
    assert subprocess.run([ONNXCC, "verify", path, "--data", tmp_path / "frames.npz"]).returncode == 1


def test_a_float_model_can_be_quantised(tmp_path):
    model = dense()
    np.savez(tmp_path / "rows.npz", t0=[frame[0] for frame in model.frames(40)])
    options = ["--quantize=int8", "--calibration", tmp_path / "rows.npz", "--require-integer"]
    run(ONNXCC, "verify", model.save(tmp_path), *options)


def test_weights_behind_the_flatbuffer():
    model = dense()
    expected = onnxcc.compile(model.bytes()).load()(np.ones((1, 4), "f"))
    raw = model.table.buffers[1].data.tobytes()
    model.table.buffers[1] = s.BufferT(offset=4096, size=len(raw))
    whole = model.bytes().ljust(4096, b"\0") + raw
    np.testing.assert_array_equal(onnxcc.compile(whole).load()(np.ones((1, 4), "f")), expected)
    assert "truncated" in refusal(whole[:-1], INVALID)


def test_a_custom_operator_calls_the_application(tmp_path):
    model = Model()
    g = model.main
    # It has the name of an ONNX operator, but not its meaning.
    g.output(g.one("Sin", [g.input((3,))], (3,), custom=flexbuffers.Dumps({"gain": 2.5, "taps": [1, 4]})))
    assert "--custom-op custom.Sin" in refusal(model, UNSUPPORTED)
    run(ONNXCC, "compile", model.save(tmp_path), "--custom-op", "Sin,call=amplify", "-o", tmp_path / "m")
    (tmp_path / "main.c").write_text("""
        #include "m.h"
        int amplify(const float *x, const int64_t *shape, int rank, float *y, const int64_t *y_shape,
                    int y_rank,
                    float gain, const int64_t *taps, int count) {
          for (int k = 0; k < shape[0]; ++k) y[k] = gain * x[k] + (float)taps[count - 1];
          return rank != y_rank || y_shape[0] != 3;
        }
        int main(void) {
          static m_arena_t arena;
          float x[3] = {0, 2, 4}, y[3];
          return m_run(&arena, x, y) || y[0] != 4 || y[2] != 14;
        }
    """)
    run("cc", *STRICT_C99, tmp_path / "main.c", tmp_path / "m.c", "-o", tmp_path / "main")
    run(tmp_path / "main")


def test_all_that_is_missing_is_named_in_one_run():
    model = Model()
    g = model.main
    spectrum = g.one("RFFT2D", [g.input((4, 4)), [4, 4]], (4, 3), Kind("c64"))
    magnitude = g.one("COMPLEX_ABS", [spectrum], (4, 3))
    g.output(g.one("FlexErf", [magnitude], (4, 3)), g.one("MATRIX_DIAG", [magnitude]))
    g.output(g.one("ABS", [magnitude]))
    model.table.operatorCodes[-1].builtinCode = 900
    message = refusal(model, UNSUPPORTED)
    for name in ("RFFT2D", "COMPLEX_ABS", "FlexErf", "MATRIX_DIAG", "BUILTIN_900"):
        assert f"{name} is not supported" in message


@pytest.mark.parametrize("code, name", [("edgetpu-custom-op", "Edge TPU"), ("ethos-u", "Ethos-U")])
def test_a_model_for_an_accelerator_is_named(code, name):
    model = Model()
    model.main.output(model.main.one(code, [model.main.input((3,), I8)], (3,), I8, custom=b"\1\2\3"))
    assert name in refusal(model, UNSUPPORTED)


def test_regions_are_not_exported_as_onnx(tmp_path):
    with pytest.raises(onnxcc.Error, match="TFLite"):
        onnxcc.compile(dense().bytes(), options=["--backend", "onnx,match=tflite.FULLY_CONNECTED"])


def damage_buffer(model):
    model.table.buffers[1].data = model.table.buffers[1].data[:-4]


def call_itself(model):
    g = model.main
    g.output(g.one("IF", [g.input((), BOOL)], options=s.IfOptionsT(0, 0)))


def double_at_each_level(model):
    g = model.main
    for _ in range(40):
        inner, condition = Graph(model), g.constant(True, BOOL)
        g.output(g.one("IF", [condition], options=s.IfOptionsT(inner.number, inner.number)))
        g = inner
    g.output(g.weights(()))


@pytest.mark.parametrize(
    "damage, status, words",
    [
        (damage_buffer, INVALID, "do not fill"),
        (lambda model: model.main.table.outputs.append(99), INVALID, "no tensor 99"),
        (lambda model: model.table.operatorCodes.clear(), INVALID, "no operator code"),
        (lambda model: model.main.table.inputs.clear(), INVALID, "has no data"),
        (lambda model: model.table.subgraphs.clear(), INVALID, "no subgraph"),
        (call_itself, INVALID, "calls itself"),
        (double_at_each_level, UNSUPPORTED, "expands to more than"),
        (
            lambda model: setattr(model.main.table.tensors[1], "sparsity", s.SparsityParametersT()),
            UNSUPPORTED,
            "sparse",
        ),
    ],
)
def test_a_file_that_makes_no_sense(damage, status, words):
    model = dense()
    damage(model)
    assert words in refusal(model, status)


def test_a_truncated_file():
    whole = streaming().bytes()
    for size in (8, 40, len(whole) // 2, len(whole) - 20):
        assert "truncated or damaged" in refusal(whole[:size], INVALID)
