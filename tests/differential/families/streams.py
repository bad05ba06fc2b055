"""Models of a window, for --stream. Time is axis 2. Each data set is a window, which is fed hop by hop."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tests.differential.builder import Builder, Tensor, require
from tests.differential.rules import dense, fixed

HOPS_IN_A_WINDOW = 12  # The streams of one model advance together.


@dataclass(frozen=True)
class Frames:
    tensor: Tensor
    new: int  # In each call.
    padded: int = 0  # How many at the start have seen causal padding. No output may read those.


def trim(b: Builder, x: Tensor, start: int, end: int = 999) -> Tensor:
    return b.add("Slice", x, b.constant([start]), b.constant([end]), b.constant([2]))


def window(b: Builder, x: Frames, is_causal: bool) -> tuple[dict[str, Any], Frames]:
    """The attributes of a window, and what it does to the frames. The other axis may be padded."""
    taps, dilation = b.draw.between(1, 4), b.draw.one_of(1, 1, 2, 3)
    stride = b.draw.one_of(1, *[n for n in (1, 2, 3) if x.new % n == 0])
    padding = (taps - 1) * dilation * is_causal
    require(fixed(x.tensor, 2) > (taps - 1) * dilation)
    across = [b.draw.one_of(1, 3) for _ in x.tensor.dims[3:]]
    attributes = {
        "kernel_shape": [taps, *across],
        "strides": [stride, *(b.draw.between(1, 2) for _ in across)],
        "dilations": [dilation, *(1 for _ in across)],
        "pads": [padding, *(n // 2 for n in across), 0, *(n // 2 for n in across)],
    }
    return attributes, replace(x, new=x.new // stride, padded=-(-(x.padded + padding) // stride))


def convolve(b: Builder, x: Frames) -> Frames:
    attributes, y = window(b, x, b.draw.between(0, 2) == 0)
    channels = fixed(x.tensor, 1)
    group, features = b.draw.one_of((1, b.draw.between(1, 17)), (1, channels), (channels, channels))
    w = b.weights([features, channels // group, *attributes["kernel_shape"]], np.float32, 0.25)
    bias = b.weights([features], np.float32) if b.draw.flag() else None
    return replace(y, tensor=b.add("Conv", x.tensor, w, bias, group=group, **attributes))


def pool(b: Builder, x: Frames) -> Frames:
    attributes, y = window(b, x, is_causal=False)
    return replace(y, tensor=b.add(b.draw.one_of("MaxPool", "AveragePool"), x.tensor, **attributes))


def activate(b: Builder, x: Frames) -> Frames:
    if b.draw.between(0, 4) == 0:
        return replace(x, tensor=b.add("Softmax", x.tensor, axis=1))
    return replace(x, tensor=b.add(b.draw.one_of("Relu", "Tanh", "Sigmoid", "HardSwish"), x.tensor))


def residual(b: Builder, x: Frames) -> Frames:
    """The skip connection is cut to the length of the branch at either end, so the two differ in delay."""
    y = convolve(b, x)
    require(y.new == x.new)
    start = b.draw.between(0, fixed(x.tensor, 2) - fixed(y.tensor, 2))
    skip = trim(b, x.tensor, start, start + fixed(y.tensor, 2))
    if skip.dims == y.tensor.dims:
        return replace(y, tensor=b.add(b.draw.one_of("Add", "Mul"), y.tensor, skip))
    return replace(y, tensor=b.add("Concat", y.tensor, skip, axis=1))


def head(b: Builder, x: Frames) -> Tensor:
    y = trim(b, x.tensor, x.padded) if x.padded else x.tensor
    kind = b.draw.one_of("frames", "last", "GlobalMaxPool", "GlobalAveragePool", "dense", "gate")
    if kind == "last":
        return trim(b, y, -1)
    if kind == "dense":
        return dense(b, b.add("Flatten", y), b.draw.between(2, 9))
    if kind == "gate":  # It needs the whole window, so it is computed again at each hop.
        return b.add("Mul", y, b.add("GlobalMaxPool", y))
    return y if kind == "frames" else b.add(kind, y)


def stream_graph(b: Builder) -> list[Tensor]:
    hop = b.draw.one_of(1, 1, 2, 2, 3, 4, 6, 8)
    length = HOPS_IN_A_WINDOW * hop - b.draw.between(0, hop - 1)
    across = b.draw.one_of([], [], [b.draw.between(1, 6)])
    signal = b.input([1, b.draw.one_of(1, 2, 3, 4, 8), length, *across], np.float32)
    signal.options = [f"--stream={signal.name}:2={hop}"]
    layers = [Frames(signal, hop)]
    for _ in range(b.draw.between(1, 4)):
        layers.append(b.draw.one_of(convolve, convolve, residual, pool, activate)(b, layers[-1]))
    ends = [layers[-1], b.draw.one_of(*layers[1:])][: b.draw.one_of(1, 1, 2)]
    return list(dict.fromkeys(head(b, end) for end in ends))
