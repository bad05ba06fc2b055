"""Networks behind --input: the caller passes integers, in another layout, or a few rows at a time."""

import numpy as np

from tests.differential.builder import Builder, Tensor
from tests.differential.rules import layer, pool

TYPES = {"u8": np.uint8, "i8": np.int8, "u16": np.uint16, "i16": np.int16, "f32": np.float32}


def sensor(b: Builder) -> Tensor:
    """Its values are what the model sees, `(passed - mean) / std`."""
    channels = b.draw.one_of(1, 2, 3, 3, 4)
    shape = [1, channels, *b.draw.several(b.draw.one_of(1, 2, 2), 5, 20)]
    name = b.draw.one_of("u8", "u8", *TYPES)
    limits = np.iinfo(np.uint8 if name == "f32" else TYPES[name])
    span = limits.max - limits.min
    count = b.draw.one_of(1, channels)
    mean = np.round((limits.min + span * b.draw.generator.uniform(0.3, 0.7, count)) * 4) / 4
    mean = b.draw.one_of(mean, np.round(mean), 0 * mean)
    std = np.round(span * b.draw.generator.uniform(0.2, 1, count))
    passed = [b.draw.generator.integers(limits.min, limits.max, shape, endpoint=True) for _ in range(b.sets)]
    by_channel = [count, *[1] * (len(shape) - 2)]
    seen = [(value - mean.reshape(by_channel)) / std.reshape(by_channel) for value in passed]
    x = b.input_of([value.astype(np.float32) for value in seen])

    keys = [f"type={name}", f"mean={'/'.join(map(str, mean))}", f"std={'/'.join(map(str, std))}"]
    if b.draw.flag():
        keys.append("layout=nhwc")
        passed = [np.moveaxis(value, 1, -1) for value in passed]
    if b.draw.flag():
        keys.append(f"rows={b.draw.between(1, 5)}")
    x.passed = [value.astype(TYPES[name], order="C") for value in passed]
    x.options = [f"--input={x.name},{','.join(keys)}"]
    return x


def sensor_graph(b: Builder) -> list[Tensor]:
    x = layer(b, sensor(b))
    for _ in range(b.draw.between(0, 2)):
        x = b.draw.one_of(layer, layer, pool)(b, x)
    return [x]
