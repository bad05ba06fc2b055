"""Small float networks with random weights, and what the tests of this folder do with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import onnxcc
from tests.cli.commands import parse_model, saved
from tests.operators.oracle import Array, runtime
from tests.product import quickly_loaded


@dataclass
class Network:
    """`body` computes `y` from `x`. Each weight is a shape, which is filled at random, or an array."""

    shape: tuple[int, ...]
    body: str
    weights: dict[str, tuple[int, ...] | Array] = field(default_factory=dict)
    element: str = "float"

    def save(self, folder: Path) -> Path:
        model = parse_model(f"({self.element}{list(self.shape)} x) => (y) {{ {self.body} }}")
        random = np.random.default_rng(1)
        for name, weight in self.weights.items():
            if isinstance(weight, tuple):
                fan_in = np.prod(weight[1:]) if len(weight) > 2 else weight[0] if len(weight) == 2 else 4
                weight = (random.normal(size=weight) / np.sqrt(fan_in)).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
        for node in model.graph.node:
            node.name = f"{node.output[-1]}_node"
        return saved(onnx.shape_inference.infer_shapes(model), folder)

    def samples(self, count: int, seed: int = 0) -> Array:
        return np.random.default_rng(seed).normal(size=(count, *self.shape)).astype(np.float32)

    def calibrated(self, folder: Path, scheme: str = "int8", samples: int = 60) -> list[str]:
        np.savez(folder / "calibration.npz", x=self.samples(samples))
        return ["--quantize", scheme, "--calibration", str(folder / "calibration.npz")]


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def load(model: Path, options: Sequence[str]) -> Any:
    return quickly_loaded(onnxcc.compile(model, options=list(options)))


def reference(model: Path, samples: Sequence[Array] | Array) -> Array:
    session = runtime(onnx.load(model))
    return np.array([session.run(None, {"x": x})[0] for x in samples])


def outputs(function: Any, samples: Sequence[Array] | Array) -> Array:
    return np.array([function(x)[0] for x in samples])


def decibels(actual: Array, expected: Array) -> float:
    return float(10 * np.log10(np.sum(expected**2) / max(np.sum((actual - expected) ** 2), 1e-30)))


CNN = Network(
    (1, 3, 16, 16),
    """a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w1, b1)
       n = BatchNormalization(a, gamma, b1, b1, variance)  r = Relu(n)
       d = Conv<pads = [1, 1, 1, 1], group = 16>(r, w2)  c = Clip(d, low, high)
       p = Conv(c, w3, b1)  s = Add(p, r)  m = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(s)
       e = Conv<pads = [1, 1, 1, 1]>(m, w4)  l = LeakyRelu(e)  f = Flatten(l)
       g = Gemm(f, w5)  y = Softmax(g)""",
    {
        "w1": (16, 3, 3, 3),
        "b1": (16,),
        "gamma": (16,),
        "variance": np.linspace(0.1, 2, 16, dtype=np.float32),
        "w2": (16, 1, 3, 3),
        "low": np.array(0, np.float32),
        "high": np.array(6, np.float32),
        "w3": (16, 16, 1, 1),
        "w4": (21, 16, 3, 3),
        "w5": (336, 5),
    },
)

GATED = Network(
    (1, 4, 20, 20),
    """a = Conv<pads = [1, 1, 1, 1]>(x, w1)  h = HardSwish(a)  p = GlobalAveragePool(h)
       q = Conv(p, w2)  g = Sigmoid(q)  e = Mul(h, g)  b = Conv(x, w3)  t = Sigmoid(b)  u = Mul(b, t)
       v = PRelu(u, slope)  j = Concat<axis = 1>(e, v)
       k = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(j)  y = Conv(k, w4)""",
    {"w1": (8, 4, 3, 3), "w2": (8, 8, 1, 1), "w3": (4, 4, 1, 1), "slope": (4, 1, 1), "w4": (3, 12, 1, 1)},
)

DECODER = Network(
    (1, 4, 6, 6),
    """a = Conv(x, w1)  r = Relu(a)  u = Resize<mode = "linear">(r, , scales)
       t = ConvTranspose<strides = [2, 2]>(u, w2)  y = Tanh(t)""",
    {"w1": (8, 4, 1, 1), "scales": np.array([1, 1, 2, 2], np.float32), "w2": (8, 4, 3, 3)},
)

TCN = Network(
    (1, 6, 40),
    """a = Conv<pads = [2, 0]>(x, w1, b1)  r = Relu(a)
       c = Conv<pads = [4, 0], dilations = [2]>(r, w2)  s = Relu(c)  t = Add(s, r)
       padded = Pad(t, pads)  d = Conv<dilations = [4]>(padded, w3)  u = Relu(d)  v = Add(u, t)
       last = Gather<axis = 2>(v, end)  y = Gemm(last, w4)""",
    {
        "w1": (16, 6, 3),
        "b1": (16,),
        "w2": (16, 16, 3),
        "pads": ints(0, 0, 8, 0, 0, 0),
        "w3": (16, 16, 3),
        "end": np.array(-1, np.int64),
        "w4": (16, 4),
    },
)


def recurrent(kind: str, gates: int, attributes: str = "", directions: int = 1) -> Network:
    """Two layers, so that the first one's whole sequence is read."""
    layer = f"{kind}<hidden_size = 12{attributes}>"
    return Network(
        (20, 1, 5),
        f"""sequence = {layer}(x, w1, r1, b1)  flat = Reshape(sequence, rows)
            all, last = {layer}(flat, w2, r2)  row = Reshape(last, one_row)  y = MatMul(row, w3)""",
        {
            "w1": np.random.default_rng(2).normal(0, 0.4, (directions, gates * 12, 5)).astype(np.float32),
            "r1": np.random.default_rng(3).normal(0, 0.2, (directions, gates * 12, 12)).astype(np.float32),
            "b1": (directions, 2 * gates * 12),
            "rows": ints(20, 1, -1),
            "w2": np.random.default_rng(4)
            .normal(0, 0.3, (directions, gates * 12, 12 * directions))
            .astype(np.float32),
            "r2": np.random.default_rng(5).normal(0, 0.2, (directions, gates * 12, 12)).astype(np.float32),
            "one_row": ints(1, -1),
            "w3": (12 * directions, 4),
        },
    )


TRANSFORMER = Network(
    (1, 12, 16),
    """n = LayerNormalization(x, gamma, beta)
       q = MatMul(n, wq)  k = MatMul(n, wk)  v = MatMul(n, wv)
       q4 = Reshape(q, heads)  k4 = Reshape(k, heads)  v4 = Reshape(v, heads)
       qt = Transpose<perm = [0, 2, 1, 3]>(q4)  kt = Transpose<perm = [0, 2, 3, 1]>(k4)
       vt = Transpose<perm = [0, 2, 1, 3]>(v4)
       raw = MatMul(qt, kt)  scaled = Mul(raw, factor)  scores = Add(scaled, mask)  p = Softmax(scores)
       o = MatMul(p, vt)  ot = Transpose<perm = [0, 2, 1, 3]>(o)  joined = Reshape(ot, tokens)
       mixed = MatMul(joined, wo)  h = Add(x, mixed)  m = LayerNormalization(h, gamma, beta)
       up = MatMul(m, w1)  g = Gelu(up)  down = MatMul(g, w2)  sum = Add(h, down)
       y = ReduceMean<keepdims = 0>(sum, axis)""",
    {
        "gamma": np.linspace(0.5, 1.5, 16, dtype=np.float32),
        "beta": (16,),
        **dict.fromkeys(("wq", "wk", "wv", "wo"), (16, 16)),
        "heads": ints(1, 12, 2, 8),
        "factor": np.array(8**-0.5, np.float32),
        "mask": np.triu(np.full((12, 12), -np.inf, np.float32), 1),
        "tokens": ints(1, 12, 16),
        "w1": (16, 32),
        "w2": (32, 16),
        "axis": ints(1),
    },
)

QUANTISABLE = {
    "cnn": CNN,
    "gated": GATED,
    "decoder": DECODER,
    "tcn": TCN,
    "gru": recurrent("GRU", 3),
    "gru_linear_first": recurrent("GRU", 3, ", linear_before_reset = 1"),
    "lstm": recurrent("LSTM", 4),
    "lstm_both_ways": recurrent("LSTM", 4, ', direction = "bidirectional"', 2),
    "transformer": TRANSFORMER,
}
