"""Seeded convolutional networks in one or two dimensions, in float or with every tensor quantised."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.operators.oracle import Draw


@dataclass(frozen=True)
class Map:
    """A feature map."""

    name: str
    channels: int
    size: tuple[int, ...]


class Network:
    def __init__(self, seed: int, quantized: bool = False, batch: int = 1) -> None:
        self.draw = Draw(seed)
        self.quantized = quantized
        self.batch = batch
        self.graph = helper.make_graph([], "network", [], [])

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], f"{op.lower()}_{name}", **attributes))
        return name

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def scaling(self) -> tuple[str, str]:
        return self.constant(0.031), self.constant(-7, np.int8)

    def stored(self, name: str) -> str:
        if not self.quantized:
            return name
        return self.node(
            "DequantizeLinear", self.node("QuantizeLinear", name, *self.scaling()), *self.scaling()
        )

    def weights(self, shape: list[int], fan_in: int) -> str:
        scale = 0.016 / np.sqrt(fan_in)  # Keeps the activations at about 1.
        steps = self.draw.generator.integers(-127, 128, shape)
        if not self.quantized:
            return self.constant(steps * scale)
        return self.node("DequantizeLinear", self.constant(steps, np.int8), self.constant(scale))

    def input(self, channels: int, *size: int) -> Map:
        dtype = onnx.TensorProto.INT8 if self.quantized else onnx.TensorProto.FLOAT
        self.graph.input.append(helper.make_tensor_value_info("x", dtype, [self.batch, channels, *size]))
        return Map(
            self.node("DequantizeLinear", "x", *self.scaling()) if self.quantized else "x", channels, size
        )

    def output(self, x: Map) -> None:
        name = self.node("QuantizeLinear", x.name, *self.scaling()) if self.quantized else x.name
        self.graph.output.append(onnx.ValueInfoProto(name=self.node("Identity", name)))

    def model(self) -> onnx.ModelProto:
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)

    # Layers.

    @staticmethod
    def window(x: Map, kernel: int, stride: int, pads: tuple[int, int], dilation: int) -> tuple[Any, Any]:
        rank, span = len(x.size), (kernel - 1) * dilation + 1
        attributes = {
            "kernel_shape": [kernel] * rank,
            "strides": [stride] * rank,
            "dilations": [dilation] * rank,
            "pads": [pads[0]] * rank + [pads[1]] * rank,
        }
        return attributes, tuple((size + sum(pads) - span) // stride + 1 for size in x.size)

    def conv(
        self,
        x: Map,
        channels: int,
        kernel: int = 3,
        stride: int = 1,
        group: int = 1,
        dilation: int = 1,
        pads: tuple[int, int] | None = None,
        relu: bool = True,
    ) -> Map:
        reach = (kernel - 1) * dilation
        attributes, size = self.window(x, kernel, stride, pads or (reach // 2, reach - reach // 2), dilation)
        shape = [channels, x.channels // group, *attributes["kernel_shape"]]
        weights = self.weights(shape, int(np.prod(shape[1:])))
        y = self.node(
            "Conv",
            x.name,
            weights,
            self.constant(self.draw.tensor([channels]) / 4),
            group=group,
            **attributes,
        )
        return Map(self.stored(self.node("Relu", y) if relu else y), channels, size)

    def pool(self, x: Map, op: str = "MaxPool", kernel: int = 2, stride: int = 2, pad: int = 0) -> Map:
        attributes, size = self.window(x, kernel, stride, (pad, pad), 1)
        return Map(self.stored(self.node(op, x.name, **attributes)), x.channels, size)

    def global_pool(self, x: Map, op: str = "GlobalAveragePool") -> Map:
        return Map(self.stored(self.node(op, x.name)), x.channels, (1,) * len(x.size))

    def combine(self, op: str, x: Map, y: Map) -> Map:
        return Map(self.stored(self.node(op, x.name, y.name)), x.channels, x.size)

    def concat(self, *parts: Map) -> Map:
        joined = self.node("Concat", *(part.name for part in parts), axis=1)
        return Map(self.stored(joined), sum(part.channels for part in parts), parts[0].size)

    def resize(self, x: Map, size: tuple[int, ...], mode: str = "nearest") -> Map:
        sizes = self.constant([self.batch, x.channels, *size], np.int64)
        return Map(self.stored(self.node("Resize", x.name, "", "", sizes, mode=mode)), x.channels, size)

    def deconv(self, x: Map, channels: int, kernel: int = 2) -> Map:
        """Doubles the size."""
        rank = len(x.size)
        weights = self.weights([x.channels, channels, *[kernel] * rank], x.channels * (kernel // 2) ** rank)
        y = self.node("ConvTranspose", x.name, weights, strides=[2] * rank, pads=[kernel // 2 - 1] * 2 * rank)
        return Map(self.stored(y), channels, tuple(2 * size for size in x.size))

    def reflect(self, x: Map) -> Map:
        pads = self.constant([0, 0, *[2] * len(x.size)] * 2, np.int64)
        return Map(self.node("Pad", x.name, pads, mode="reflect"), x.channels, tuple(n + 4 for n in x.size))

    def cut(self, x: Map, start: int, end: int, step: int) -> Map:
        """Along the rows."""
        y = self.node("Slice", x.name, *(self.constant([k], np.int64) for k in (start, end, 2, step)))
        return Map(y, x.channels, (len(range(x.size[0])[start:end:step]), *x.size[1:]))

    # Random blocks. Those that keep the size come first.

    def some_channels(self) -> int:
        return self.draw.one_of(2, 5, 8, 8, 12, 16, 19)

    def any_conv(self, x: Map) -> Map:
        return self.conv(x, self.some_channels(), self.draw.between(1, 3), dilation=self.draw.one_of(1, 1, 2))

    def bottleneck(self, x: Map) -> Map:
        wide = self.conv(x, self.draw.one_of(16, 24), 1)
        wide = self.conv(wide, wide.channels, self.draw.one_of(3, 5), group=wide.channels)
        return self.combine("Add", x, self.conv(wide, x.channels, 1, relu=False))

    def branches(self, x: Map) -> Map:
        others = x, self.pool(x, "MaxPool", 3, 1, 1), self.conv(x, 4, 1)
        return self.concat(self.any_conv(x), *others[self.draw.between(0, 2) :])

    def gate(self, x: Map) -> Map:
        weights = self.conv(self.global_pool(x), x.channels, 1, relu=False)
        return self.combine(
            "Mul", x, Map(self.stored(self.node("Sigmoid", weights.name)), x.channels, weights.size)
        )

    def hourglass(self, x: Map) -> Map:
        small = self.any_conv(self.pool(x, self.draw.one_of("MaxPool", "AveragePool")))
        if all(size % 2 == 0 for size in x.size) and self.draw.flag():
            return self.concat(x, self.deconv(small, 8, self.draw.one_of(2, 4)))
        return self.concat(self.resize(small, x.size, self.draw.one_of("nearest", "linear")), x)

    def strided(self, x: Map) -> Map:
        pads = self.draw.between(0, 2), self.draw.between(0, 2)
        return self.conv(x, self.some_channels(), self.draw.between(1, 4), self.draw.between(1, 3), pads=pads)

    def moved(self, x: Map) -> Map:
        x = self.draw.one_of(self.reflect, lambda x: self.cut(x, 2, -1, 1), lambda x: self.cut(x, -1, 0, -1))(
            x
        )
        return self.conv(x, self.some_channels(), pads=(0, 0))

    def random(self, blocks: int) -> onnx.ModelProto:
        draw = self.draw
        x = self.input(
            draw.between(1, 4), *draw.one_of([draw.between(90, 700)], *[draw.several(2, 12, 30)] * 2)
        )
        x = self.conv(x, 8)
        for _ in range(blocks):
            choices = [self.any_conv, self.bottleneck, self.branches, self.gate]
            if min(x.size) >= 8:
                choices += [self.hourglass, self.strided, self.moved]
            x = draw.one_of(*choices)(x)
            if draw.between(0, 4) == 0:
                self.output(self.any_conv(x))
        self.output(
            self.global_pool(x, draw.one_of("GlobalAveragePool", "GlobalMaxPool")) if draw.flag() else x
        )
        return self.model()


def unet(net: Network) -> onnx.ModelProto:
    x, skips = net.input(1, 128, 64), []
    for channels in (8, 16):
        skips.append(net.conv(net.conv(x, channels), channels))
        x = net.pool(skips[-1])
    x = net.conv(x, 32)
    for skip in reversed(skips):
        x = net.conv(net.concat(skip, net.deconv(x, skip.channels)), skip.channels)
    net.output(net.conv(x, 2, 1, relu=False))
    return net.model()


def audio(net: Network) -> onnx.ModelProto:
    """Without padding, so that the lengths are awkward."""
    x = net.conv(net.input(1, 16000), 16, 80, 4, pads=(0, 0))
    for channels in (16, 32, 32):
        x = net.conv(net.pool(x, "MaxPool", 4, 4), channels, pads=(0, 0))
    net.output(net.global_pool(x))
    return net.model()


def detector(net: Network) -> onnx.ModelProto:
    x = net.conv(net.input(3, 96, 96), 16, 3, 2)
    for channels in (24, 32, 48):
        x = net.conv(net.bottleneck(net.concat(net.conv(x, 8, 1), net.conv(x, 8))), channels, 3, 2)
        for results in (4, 1):
            net.output(net.conv(x, results, relu=False))
    return net.model()
