"""`--state`: whole streams against ONNX Runtime, each side carrying its own state."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxcc
from tests.cli import commands
from tests.cli.commands import parse_model, write_model
from tests.layers import noise, with_weights
from tests.operators.oracle import Array, runtime
from tests.product import TONE, TONE_DATA, TONE_STATES, in_corpus, quickly_loaded


def expect_same_stream(
    model: onnx.ModelProto, compiled: onnxcc.Compiled, frames: Array, atol: float, **fixed: Array
) -> Array:
    """For a model with one input and one output beside its states, which are in the same order."""
    (source,) = (port.name for port in compiled.inputs if not port.state)
    (result,) = (port.name for port in compiled.outputs if not port.state)
    names = [port.name for port in compiled.outputs if port.state]
    state = {
        port.name: np.zeros(list(map(int, port.shape)), np.float32) for port in compiled.inputs if port.state
    }
    session = runtime(model)
    expected = []
    for frame in frames:
        output, *after = session.run([result, *names], {source: frame, **state, **fixed})
        state = dict(zip(state, after, strict=True))
        expected.append(output)
    ours = quickly_loaded(compiled)
    np.testing.assert_allclose([ours(frame)[0] for frame in frames], expected, rtol=1e-3, atol=atol)
    ours.reset()
    np.testing.assert_allclose(ours(frames[0])[0], expected[0], rtol=1e-3, atol=atol)
    return np.array(expected)


# Each gives y and the next s and t, and says how many of the two states need a copy.
UPDATES = {
    "elementwise": ("s1 = Add(s, x) t1 = Sub(t, s1) y = Mul(s1, t1)", 0),
    "after its last reader": ("y = MatMul(s, t) s1 = Softmax(y) t1 = Tanh(x)", 0),
    "transposed": ("turned = Transpose(s) s1 = Add(turned, x) t1 = Neg(x) y = Abs(x)", 1),
    "swapped": ("s1 = Add(t, x) t1 = Identity(s) y = Neg(t)", None),
    "product": ("p = MatMul(s, x) q = Add(p, x) s1 = Tanh(q) t1 = Add(t, s) y = Add(s, t)", None),
    "unchanged": ("s1 = Identity(s) t1 = Identity(x) y = Add(s, t)", None),
    "also an output": ("s1 = Add(s, x) t1 = Identity(s1) y = Identity(s1)", None),
    "delay line": (
        "rest = Slice(s, one, four) row = Slice(x, zero, one) s1 = Concat<axis = 0>(rest, row) "
        "t1 = Add(t, s) y = Add(s1, t)",
        None,
    ),
}


@pytest.mark.parametrize("name", UPDATES)
def test_updates_are_in_place_where_that_is_safe(name: str) -> None:
    nodes, copies = UPDATES[name]
    model = parse_model(f"""(float[4,4] x, float[4,4] s, float[4,4] t)
        => (float[4,4] y, float[4,4] s1, float[4,4] t1)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] four = {{4}}> {{ {nodes} }}""")
    compiled = onnxcc.compile(model, target="generic", states={"s": "s1", "t": "t1"})
    expect_same_stream(model, compiled, noise(8, 4, 4), atol=1e-5)
    assert copies in (None, compiled.source.count("_copy(state->"))


def test_a_recurrent_layer_over_a_long_stream() -> None:
    graph = """(float[2,1,5] x, float[1,1,8] h, float[1,1,8] c)
        => (float[2,1,1,8] y, float[1,1,8] h1, float[1,1,8] c1) {
        y, h1, c1 = LSTM<hidden_size = 8>(x, w, r, "", "", h, c)
    }"""
    model = with_weights(graph, w=noise(1, 32, 5), r=noise(1, 32, 8) / 3)
    compiled = onnxcc.compile(model, target="generic", states={"h": "h1", "c": "c1"})
    expect_same_stream(model, compiled, noise(300, 2, 1, 5), atol=1e-5)


def speech(samples: int) -> Array:
    """Vowels with a moving pitch, between pauses, over a little noise. At 16 kHz."""
    time = np.arange(samples) / 16000
    pitch = 130 + 25 * np.sin(2 * np.pi * 2.3 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / 16000
    formants = [600 + 200 * np.sin(19 * time), 1500 + 400 * np.sin(13 * time)]
    voice = sum(
        np.sin(k * phase) * sum(1 / (1 + ((k * pitch - f) / 90) ** 2) for f in formants) for k in range(1, 25)
    )
    return (0.1 * voice * np.maximum(np.sin(4 * time), 0) + 0.003 * noise(samples)).astype(np.float32)


def test_silero_vad() -> None:
    model = in_corpus("silero_vad")
    shapes = {"input": [1, 576], "state": [2, 1, 128]}
    compiled = onnxcc.compile(model, shapes=shapes, states={"state": "stateN"}, options=["--const=sr=16000"])
    frames = np.lib.stride_tricks.sliding_window_view(speech(400 * 512 + 64), 576)[::512, None]
    probabilities = expect_same_stream(onnx.load(model), compiled, frames, atol=1e-4, sr=np.array(16000))
    assert probabilities.min() < 0.1 and probabilities.max() > 0.5, "the stream should exercise the model"


def test_gtcrn() -> None:
    model = in_corpus("gtcrn_stream")
    states = {name: f"{name}_out" for name in ("conv_cache", "tra_cache", "inter_cache")}
    windows = np.lib.stride_tricks.sliding_window_view(speech(401 * 256), 512)[::256]
    spectra = np.fft.rfft(windows * np.sqrt(np.hanning(512)))
    frames = np.stack([spectra.real, spectra.imag], -1).astype(np.float32).reshape(-1, 1, 257, 1, 2)
    compiled = onnxcc.compile(model, target="generic", states=states)
    expect_same_stream(onnx.load(model), compiled, frames, atol=2e-4)


def test_verify_takes_the_samples_as_one_stream(tmp_path: Path) -> None:
    golden = np.load(TONE_DATA)
    for name, array in (
        ("a", golden["samples"]),
        ("b", golden["probability"]),
        ("level", np.zeros((1, 1, 1))),
    ):
        np.save(tmp_path / name, array)
    words: list[str | Path] = [
        "verify",
        TONE,
        *TONE_STATES,
        "--target=generic",
        "--data",
        *sorted(tmp_path.glob("*.npy")),
    ]
    assert commands.report(*words, "--per-node")["per_node"]["first"] is None
    np.save(tmp_path / "level", np.zeros((4, 1, 1, 1)))  # Now each frame starts from this level.
    assert [one["ok"] for one in commands.report(*words, status=1)["sets"]] == [True, False, False, False]


def test_a_quantised_state_starts_at_its_zero_point() -> None:
    model = parse_model("""(float[3] x, uint8[3] s) => (float[3] y, uint8[3] s1)
        <float scale = {1}, uint8 zero = {100}> {
        before = DequantizeLinear(s, scale, zero)
        y = Add(before, x)
        s1 = QuantizeLinear(y, scale, zero)
    }""")
    total = onnxcc.compile(model, target="generic", states={"s": "s1"}).load()
    assert [total([1, -2, 3])[0].tolist() for _ in range(2)] == [[1, -2, 3], [2, -4, 6]]


def test_the_zero_point_of_a_history_is_found_behind_a_concat() -> None:
    model = parse_model("""(uint8[1] x, uint8[2] s) => (float[3] y, uint8[2] s1)
        <float scale = {1}, uint8 zero = {100}, int64[1] one = {1}, int64[1] three = {3}> {
        window = Concat<axis = 0>(s, x)
        y = DequantizeLinear(window, scale, zero)
        s1 = Slice(window, one, three)
    }""")
    window = onnxcc.compile(model, target="generic", states={"s": "s1"}).load()
    assert [window([code])[0].tolist() for code in (101, 102)] == [[0, 0, 1], [0, 1, 2]]


@pytest.mark.parametrize(
    ("states", "complaint"),
    [
        (["stat=next"], "did you mean 'state'"),
        (["x=next"], "f32[3]"),
        (["state=next", "state=next"], "twice"),
    ],
)
def test_refusals(tmp_path: Path, states: list[str], complaint: str) -> None:
    model = write_model(
        tmp_path,
        "(float[3] x, float[2] state) => (float[3] y, float[2] next) { y = Neg(x) next = Neg(state) }",
    )
    done = commands.onnxcc("compile", model, *(f"--state={pair}" for pair in states), status=2, cwd=tmp_path)
    assert complaint in done.stderr
