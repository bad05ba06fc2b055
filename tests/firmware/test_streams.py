"""--stream, against ONNX Runtime on each window."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests.cli.commands import onnxcc, report
from tests.firmware.small_models import (
    TCN,
    Network,
    decibels,
    ints,
    load,
    outputs,
    recurrent,
    reference,
)
from tests.operators.oracle import Array
from tests.product import CORTEX_M_TOOLS, Need

STRIDED = Network(
    (1, 4, 62),
    """a = Conv<strides = [2]>(x, w1, b)  r = Relu(a)  p = MaxPool<kernel_shape = [2], strides = [2]>(r)
       c = Conv<dilations = [2]>(p, w2)  q = AveragePool<kernel_shape = [3]>(c)  m = GlobalAveragePool(q)
       f = Flatten(m)  y = MatMul(f, w3)""",
    {"w1": (8, 4, 4), "b": (8,), "w2": (8, 8, 3), "w3": (8, 3)},
)
# Time is the height, and the other axis is padded.
SPECTROGRAM = Network(
    (1, 20, 10, 1),
    """t = Transpose<perm = [0, 3, 1, 2]>(x)  a = Conv<pads = [0, 1, 0, 1]>(t, w1)  r = Relu(a)
       d = Conv<group = 8, pads = [0, 1, 0, 1]>(r, w2)  skip = Slice(r, one, last, time)  s = Add(d, skip)
       j = Concat<axis = 1>(s, skip)  f = Flatten(j)  y = MatMul(f, w3)""",
    {
        "w1": (8, 1, 3, 3),
        "w2": (8, 1, 3, 3),
        "one": ints(1),
        "last": ints(-1),
        "time": ints(2),
        "w3": (2560, 3),
    },
)
SEQUENCE = Network((1, 4, 12), "a = Conv(x, w)  y = Tanh(a)", {"w": (5, 4, 3)})
EXCITED = Network(
    (1, 4, 12),
    """a = Conv(x, w1)  m = GlobalAveragePool(a)  e = Mul(a, m)
       c = Conv<pads = [1, 1]>(e, w2)  y = GlobalMaxPool(c)""",
    {"w1": (5, 4, 3), "w2": (5, 5, 3)},
)


def signal(network: Network, axis: int, hop: int) -> tuple[list[Array], list[Array]]:
    """The hops of a signal, and the windows that end with its last few."""
    length = network.shape[axis]
    frames = np.concatenate(network.samples(3, seed=1), axis)
    ends = range(hop, frames.shape[axis] + 1, hop)
    windows = [frames.take(range(end - length, end), axis) for end in ends if end >= length]
    return [frames.take(range(end - hop, end), axis) for end in ends], windows


@pytest.mark.parametrize(
    ("network", "axis", "hop"),
    [
        (TCN, 2, 1),
        (TCN, 2, 7),
        (TCN, -1, 40),
        (STRIDED, 2, 4),
        (STRIDED, 2, 12),
        (SPECTROGRAM, 1, 1),
        (SPECTROGRAM, 1, 3),
        (SEQUENCE, 2, 2),
        (EXCITED, 2, 1),
        (recurrent("GRU", 3), 0, 5),
    ],
)
def test_each_hop_gives_the_latest_window(network: Network, axis: int, hop: int, tmp_path: Path) -> None:
    model = network.save(tmp_path)
    hops, windows = signal(network, axis, hop)
    actual = outputs(load(model, ["--stream", f"x:{axis}={hop}"]), hops)
    assert decibels(actual[-len(windows) :], reference(model, windows)) > 100


def random_network(seed: int) -> tuple[Network, int]:
    """Layers along the last axis, and a hop that fits their strides."""
    draw = random.Random(seed)
    body, weights, stride, length = "t0 = Identity(x)", dict[str, Any](), 1, draw.randint(150, 190)
    for k in range(1, draw.randint(2, 5)):
        taps, step, dilation = draw.randint(1, 4), draw.choice([1, 1, 2, 3]), draw.randint(1, 2)
        step = step if stride < 4 else 1
        window = f"kernel_shape = [{taps}], strides = [{step}]"
        weights |= {f"w{k}": (4, 4, taps), f"from{k}": ints((taps - 1) * dilation)}
        layer = draw.choice(
            [
                f"c{k} = Conv<{window}, dilations = [{dilation}]>(t{k - 1}, w{k})  t{k} = Relu(c{k})",
                f"t{k} = {draw.choice(['MaxPool', 'AveragePool'])}<{window}>(t{k - 1})",
                f"""c{k} = Conv<dilations = [{dilation}]>(t{k - 1}, w{k})
                    s{k} = Slice(t{k - 1}, from{k}, end, time)  t{k} = Add(c{k}, s{k})""",
                f"t{k} = Softmax<axis = 1>(t{k - 1})",
            ]
        )
        body, stride, last = f"{body}  {layer}", stride * (step if "strides" in layer else 1), f"t{k}"
    head = draw.choice(["Identity({})", "GlobalMaxPool({})", "Slice({}, near_end, before_end, time)"])
    weights |= {"end": ints(1000), "time": ints(2), "near_end": ints(-3), "before_end": ints(-1)}
    return Network((1, 4, length), f"{body}  y = {head.format(last)}", weights), stride * draw.randint(1, 4)


@pytest.mark.parametrize("seed", range(10))
def test_random_networks(seed: int, tmp_path: Path) -> None:
    network, hop = random_network(seed)
    test_each_hop_gives_the_latest_window(network, 2, hop, tmp_path)


def test_a_pool_may_pad_another_axis(tmp_path: Path) -> None:
    body = (
        "p = AveragePool<kernel_shape = [3, 3], pads = [0, 1, 0, 1]>(x)  c = Conv(p, w)  y = GlobalMaxPool(c)"
    )
    network = Network((1, 2, 20, 6), body, {"w": (4, 2, 3, 3)})
    assert not report("inspect", network.save(tmp_path), "--stream", "x:2=1")["notes"]
    test_each_hop_gives_the_latest_window(network, 2, 1, tmp_path)


def test_the_state_is_only_the_delays_and_a_hop_computes_one_step(tmp_path: Path) -> None:
    summary = report("inspect", TCN.save(tmp_path), "--stream", "x:2=1")
    assert summary["state_bytes"] == 4 * (2 * 6 + 4 * 16 + 8 * 16)
    assert summary["macs"] == 16 * 6 * 3 + 2 * 16 * 16 * 3 + 16 * 4


@pytest.mark.parametrize(("network", "axis", "hop"), [(TCN, 2, 2), (STRIDED, 2, 4), (SPECTROGRAM, 1, 1)])
def test_a_quantised_stream_has_the_bits_of_its_window(
    network: Network, axis: int, hop: int, tmp_path: Path
) -> None:
    model, options = network.save(tmp_path), [*network.calibrated(tmp_path), "--require-integer"]
    hops, windows = signal(network, axis, hop)
    stream = ["--stream", f"x:{axis}={hop}"]
    actual = outputs(load(model, [*options, *stream]), hops)
    np.testing.assert_array_equal(actual[-len(windows) :], outputs(load(model, options), windows))
    integers, floats = (
        report("inspect", model, *words)["state_bytes"] for words in (options + stream, stream)
    )
    assert integers <= floats / 2


def test_bytes_from_a_sensor_stream_too(tmp_path: Path) -> None:
    model = TCN.save(tmp_path)
    frames = np.random.default_rng(0).integers(-3000, 3000, (1, 60, 6), np.int16)
    step = load(model, ["--input", "x,type=i16,layout=nhwc,std=1000", "--stream", "x:1=1"])
    actual = outputs(step, np.split(frames, 60, 1))[-1]
    window = frames[:, 20:].swapaxes(1, 2) / np.float32(1000)
    assert decibels(actual, reference(model, [window])[0]) > 100


def test_verify_feeds_whole_windows(tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    model, windows = STRIDED.save(tmp_path), STRIDED.samples(2)
    data = tmp_path / "data.npz"
    np.savez(data, x=windows, y=reference(model, windows))
    options = [model, "--stream", "x:2=8", "--data", data]
    verdict = report("verify", *options, "--selftest", data, "--target", "cortex-m4", "--max-ram", "2K")
    assert [one["reference"] for one in verdict["sets"]] == ["golden", "golden"]
    assert len(report("run", *options)["sets"]) == 2
    assert (
        report("verify", *options, *STRIDED.calibrated(tmp_path))["quantization"]["outputs"][0]["decibels"]
        > 25
    )
    onnxcc("verify", *options[:3])
    np.savez(data, x=np.concatenate(windows, 2))
    assert len(report("verify", *options)["sets"]) == 8
    np.savez(data, x=windows, y=reference(model, windows[::-1]))
    onnxcc("verify", *options, status=1)


SAME = Network((1, 4, 12), "a = Conv<pads = [1, 1]>(x, w)  y = GlobalAveragePool(a)", {"w": (5, 4, 3)})
TOO_SHORT = Network((1, 6, 12), TCN.body, TCN.weights)


@pytest.mark.parametrize(
    ("network", "stream", "status", "causes"),
    [
        (SAME, "x:2=1", 4, ["'a_node'", "pads"]),
        (TOO_SHORT, "x:2=1", 4, ["'a_node'", "pads"]),
        (STRIDED, "x:2=1", 4, ["'a_node'", "stride of 2"]),
        (STRIDED, "x:2=2", 4, ["'p_node'", "stride of 2"]),
        (SAME, "x:3=1", 2, ["no axis 3"]),
        (SAME, "x:2=13", 2, ["longer than the window"]),
        (SAME, "x=1", 2, ["INPUT:AXIS=HOP"]),
        (SAME, "z:2=1", 2, ["no input 'z'"]),
    ],
)
def test_streams_that_are_refused(
    network: Network, stream: str, status: int, causes: list[str], tmp_path: Path
) -> None:
    error = onnxcc(
        "compile", network.save(tmp_path), "-o", tmp_path / "n", "--stream", stream, status=status
    ).stderr
    assert all(cause in error for cause in causes), error
