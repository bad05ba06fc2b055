"""Single operators, one for each kind of kernel that has been slow or could become so.

Each has two sizes. The benchmark times the large one. The small one is odd, so that it ends in partial
vectors, tiles and blocks, and tests/golden/test_kernel_kinds.py checks it on every vector target.
"""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from tests.operators.oracle import Array, Case, Const, Draw, Feed, ints

F16, F32, F64, I8, U8, I32, I64 = np.float16, np.float32, np.float64, np.int8, np.uint8, np.int32, np.int64
Operator = tuple[onnx.ModelProto, Feed]


class Maker(Draw):
    """Makes operands, and knows which of the two sizes is wanted."""

    def __init__(self, large: bool) -> None:
        super().__init__(seed=0)
        self.large = large

    def size(self, small: int, large: int) -> int:
        return large if self.large else small

    def x(self, *shape: int, dtype: Any = F32) -> Array:
        if np.issubdtype(dtype, np.integer):
            return self.generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
        return self.tensor(shape, dtype)

    def weights(self, *shape: int, dtype: Any = F32) -> Const:
        return Const((self.x(*shape) / 8).astype(dtype))

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return self.generator.uniform(low, high, shape).astype(F32)

    def indices(self, end: int, *shape: int) -> Array:
        return self.generator.integers(-end, end, shape)

    def image(self, channels: int, dtype: Any = F32) -> Array:
        return self.x(1, channels, self.size(13, 112), self.size(37, 112), dtype=dtype)

    def rows(self, dtype: Any = F32) -> Array:
        return self.x(self.size(19, 256), self.size(45, 1024), dtype=dtype)

    def boxes(self, count: int, extent: float) -> Array:
        corner = self.uniform(0, extent * 0.8, count, 2)
        return np.concatenate([corner, corner + self.uniform(1, extent * 0.2, count, 2)], 1)


def op(name: str, *inputs: Any, outputs: int = 1, domain: str = "", **attributes: Any) -> Operator:
    case = Case(name, 1 if domain else 21, inputs, attributes, outputs, domain=domain)
    return case.model(), case.feeds()[0]


def floats(*values: float) -> Const:
    return Const(np.array(values, F32))


def gemm(m: Maker, dtype: Any = F32, **transposed: int) -> Operator:
    n = m.size(53, 512)
    return op("Gemm", m.x(n, n, dtype=dtype), m.x(n, n, dtype=dtype), **transposed)


def integer_product(m: Maker, right: Any) -> Operator:
    n = m.size(53, 512)
    zeros = Const(np.array(3, U8)), Const(np.array(0 if right is I8 else 120, right))
    # ONNX Runtime saturates without VNNI, unless the signed operand keeps to 7 bits.
    return op("MatMulInteger", m.x(n, n, dtype=U8), m.x(n, n, dtype=right) // 2, *zeros)


def blocks(
    m: Maker, rows: int, bits: int = 4, block: int = 32, zeros: bool = False, level: int = 0
) -> Operator:
    depth, columns = m.size(3 * block, 1024), m.size(53, 1024)
    count = depth // block
    codes = Const(m.x(columns, count, block * bits // 8, dtype=U8))
    offsets = [Const(m.x(columns * -(-count * bits // 8), dtype=U8))] * zeros
    # Whole numbers that reach 127 in each block are unchanged by the rounding of level 4.
    x = m.generator.integers(-127, 128, (rows, depth)).astype(F32)
    x[:, ::block] = 127
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    scales = m.weights(columns * count)
    return op("MatMulNBits", x, codes, scales, *offsets, domain="com.microsoft", **sizes)


def times_weights(m: Maker, rows: int, decoding: Operator) -> Operator:
    """A product with the matrix that another operator makes of constants."""
    model, _ = decoding
    x = m.x(rows, model.graph.initializer[0].dims[0])
    model.graph.node[0].output[0] = "w"
    model.graph.node.append(onnx.helper.make_node("MatMul", ["x", "w"], ["y0"]))
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape))
    return model, {"x": x}


def dequantized(m: Maker, rows: int, dtype: Any) -> Operator:
    depth, columns = m.size(96, 1024), m.size(53, 1024)
    codes = Const(m.generator.integers(-8, 8, (depth, columns)).astype(dtype))
    scales = m.weights(depth // 32, columns)
    return times_weights(m, rows, op("DequantizeLinear", codes, scales, axis=0, block_size=32))


def widened(m: Maker, rows: int, dtype: Any) -> Operator:
    weights = m.weights(m.size(45, 1024), m.size(53, 1024), dtype=dtype)
    return times_weights(m, rows, op("Cast", weights, to=onnx.TensorProto.FLOAT))


def depthwise(m: Maker, side: int, stride: int) -> Operator:
    window = {"pads": [side // 2] * 4, "strides": [stride] * 2}
    return op("Conv", m.image(20), m.weights(20, 1, side, side), group=20, **window)


def signal(m: Maker) -> Array:
    return m.x(1, 32, m.size(77, 4096))


def suppression(m: Maker, least_score: float) -> Operator:
    count = m.size(203, 8400)
    limits = ints([m.size(20, 100)]), floats(0.5), floats(least_score)
    return op("NonMaxSuppression", m.boxes(count, 640)[None], m.uniform(0, 1, 1, 3, count), *limits)


def roi_align(m: Maker) -> Operator:
    count = m.size(5, 100)
    sizes = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    return op("RoiAlign", m.image(m.size(19, 128)), m.boxes(count, 30), np.zeros(count, I64), **sizes)


def grid_sample(m: Maker, channels: int, **attributes: str) -> Operator:
    grid = m.uniform(-1.2, 1.2, 1, m.size(7, 112), m.size(21, 112), 2)
    return op("GridSample", m.image(channels), grid, **attributes)


def resize(m: Maker, factor: float, mode: str) -> Operator:
    return op("Resize", m.image(8), None, floats(1, 1, factor, factor), mode=mode)


def gather_elements(m: Maker) -> Operator:
    x = m.rows()
    return op("GatherElements", x, m.indices(x.shape[1], *x.shape), axis=1)


FAMILIES: dict[str, dict[str, Callable[[Maker], Operator]]] = {
    "products": {
        "Gemm of two inputs": gemm,
        "Gemm, first transposed": lambda m: gemm(m, transA=1),
        "Gemm, second transposed": lambda m: gemm(m, transB=1),
        "Gemm f64": lambda m: gemm(m, F64),
        "MatMulInteger u8 i8": lambda m: integer_product(m, I8),
        "MatMulInteger u8 u8": lambda m: integer_product(m, U8),
    },
    "narrow weights": {
        "4 bits, 1 row": lambda m: blocks(m, 1),
        "4 bits, 37 rows": lambda m: blocks(m, 37, zeros=True),
        "4 bits, level 4, 1 row": lambda m: blocks(m, 1, zeros=True, level=4),
        "4 bits, level 4, 37 rows": lambda m: blocks(m, 37, block=128, level=4),
        "8 bits, 1 row": lambda m: blocks(m, 1, bits=8, zeros=True),
        "8 bits, level 4, 37 rows": lambda m: blocks(m, 37, bits=8, zeros=True, level=4),
        "2 bits, 3 rows": lambda m: blocks(m, 3, bits=2),
        "Dequantize i4, 1 row": lambda m: dequantized(m, 1, ml_dtypes.int4),
        "Dequantize i8, 37 rows": lambda m: dequantized(m, 37, I8),
        "f16, 1 row": lambda m: widened(m, 1, F16),
        "bf16, 37 rows": lambda m: widened(m, 37, ml_dtypes.bfloat16),
    },
    "movement": {
        "Transpose": lambda m: op("Transpose", m.rows()),
        "Transpose f16": lambda m: op("Transpose", m.rows(F16)),
        "Transpose u8": lambda m: op("Transpose", m.rows(U8)),
        "Transpose to pixels": lambda m: op("Transpose", m.image(3), perm=[0, 2, 3, 1]),
        "DepthToSpace": lambda m: op("DepthToSpace", m.image(16), blocksize=2),
        "Slice by 2": lambda m: op("Slice", m.rows(), ints([1]), ints([9999]), ints([1]), ints([2])),
        "Slice backwards": lambda m: op("Slice", m.rows(), ints([-1]), ints([-9999]), ints([1]), ints([-1])),
        "Pad reflect": lambda m: op("Pad", m.image(16), ints([0, 0, 3, 3] * 2), mode="reflect"),
        "Gather columns": lambda m: op("Gather", m.rows(), m.indices(45, m.size(21, 512)), axis=1),
        "GatherElements": gather_elements,
    },
    "windows": {
        "Depthwise 3x3, planar": lambda m: depthwise(m, 3, 1),
        "Depthwise 5x5 by 2, planar": lambda m: depthwise(m, 5, 2),
        "Conv 1-D dilated": lambda m: op("Conv", signal(m), m.weights(32, 32, 3), dilations=[9], pads=[9, 9]),
        "ConvTranspose 1-D": lambda m: op("ConvTranspose", signal(m), m.weights(32, 16, 4), strides=[2]),
        "MaxPool, planar": lambda m: op("MaxPool", m.image(32), kernel_shape=[3, 3], strides=[2, 2]),
    },
    "sampling": {
        "RoiAlign": roi_align,
        "GridSample": lambda m: grid_sample(m, 19),
        "GridSample, border": lambda m: grid_sample(m, 3, padding_mode="border"),
        "Resize nearest": lambda m: resize(m, 2, "nearest"),
        "Resize linear": lambda m: resize(m, 1.5, "linear"),
        "Resize cubic": lambda m: resize(m, 0.75, "cubic"),
    },
    "selection": {
        "TopK of a long row": lambda m: op("TopK", m.x(1, m.size(1003, 50000)), ints([40]), outputs=2),
        "TopK of short rows": lambda m: op("TopK", m.rows(), ints([5]), outputs=2),
        "TopK of all, with ties": lambda m: op("TopK", m.rows(I32) % 7, ints([45]), outputs=2, largest=0),
        "TopK f64": lambda m: op("TopK", m.rows(F64), ints([5]), outputs=2),
        "NonMaxSuppression": lambda m: suppression(m, 0.9),
        "NonMaxSuppression of all": lambda m: suppression(m, 0),
        "ArgMax": lambda m: op("ArgMax", m.rows(), axis=1),
        "CumSum": lambda m: op("CumSum", m.rows(), ints(0)),
    },
    "functions": {
        "Sin": lambda m: op("Sin", m.rows() * 10),
        "Cos": lambda m: op("Cos", m.rows() * 10),
        "Atan": lambda m: op("Atan", m.rows()),
        "Softmax": lambda m: op("Softmax", m.rows()),
        "Softmax f64": lambda m: op("Softmax", m.rows(F64)),
        "Tanh f64": lambda m: op("Tanh", m.rows(F64)),
        "Max i64": lambda m: op("Max", m.rows(I32).astype(I64), m.rows(I32).astype(I64)),
        "DynamicQuantizeLinear": lambda m: op("DynamicQuantizeLinear", m.rows(), outputs=3),
    },
}
