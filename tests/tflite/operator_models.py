"""Small models of TFLite's stateless operators. Each has several, so that one build serves all."""

from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as s
from flatbuffers import flexbuffers

from tests.tflite.builder import BOOL, F32, I32, I64, Graph, Kind

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
I8, U8, I16 = Kind("i8", 0.03, -7), Kind("u8", 0.03, 120), Kind("i16", 1 / 8192)


def out(g: Graph, name, inputs, kind=F32, options=None, **more):
    g.output(g.one(name, inputs, (), kind, options, **more))


def float_functions(g):
    x, positive = g.input((2, 9)), g.input((2, 9), values=(0.1, 4))
    names = (
        "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"
    )
    for name in f"{names} ROUND SIGN SIN SQUARE TANH ZEROS_LIKE".split():
        out(g, name, [x])
    for name in ("LOG", "RSQRT", "SQRT"):
        out(g, name, [positive])
    out(g, "LEAKY_RELU", [x], options=s.LeakyReluOptionsT(0.3))
    out(g, "SOFTMAX", [x], options=s.SoftmaxOptionsT(0.7))
    for approximate in (False, True):
        out(g, "GELU", [x], options=s.GeluOptionsT(approximate))
    out(g, "L2_NORMALIZATION", [x], options=s.L2NormOptionsT())
    out(g, "POW", [positive, x])
    out(g, "ATAN2", [x, g.input((2, 9))])
    out(g, "PRELU", [x, g.weights((9,))])
    out(g, "ADD_N", [x, positive, x])
    out(g, "CAST", [x], I32)
    out(g, "BITCAST", [x], I32)


def arithmetic(g, kind):
    a, b = g.input((2, 3, 5), kind), g.input((3, 1), kind, (-9, -1) if kind == I32 else None)
    out(g, "ADD", [a, b], kind, s.AddOptionsT(RELU6, False))
    out(g, "SUB", [a, b], kind, s.SubOptionsT(RELU, False))
    out(g, "MUL", [a, b], kind, s.MulOptionsT(RELU_N1_TO_1))
    for name in ("MAXIMUM", "MINIMUM"):
        out(g, name, [a, b], kind)
    if kind in (F32, I32, I8):
        out(g, "SQUARED_DIFFERENCE", [a, b], kind)
        for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
            out(g, name, [a, b], BOOL)
    if kind in (F32, I32):
        out(g, "DIV", [a, b], kind, s.DivOptionsT())
        out(g, "FLOOR_DIV", [a, b], kind)
        out(g, "FLOOR_MOD", [a, b], kind)


def logic(g):
    p, q, x = g.input((4, 3), BOOL), g.input((3,), BOOL), g.input((4, 3), I32)
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        out(g, name, [p, q], BOOL)
    out(g, "LOGICAL_NOT", [p], BOOL)
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        out(g, name, [p, [1]], BOOL, s.ReducerOptionsT())
    out(g, "SELECT", [g.input((4,), BOOL), x, g.input((4, 3), I32)], I32)
    out(g, "SELECT_V2", [q, x, 7], I32)
    out(g, "BITWISE_XOR", [x, [5, 6, 7]], I32)
    out(g, "RIGHT_SHIFT", [x, [0, 1, 3]], I32)


def quantized_functions(g, kind):
    x = g.input((3, 11), kind)
    unit = {"i8": Kind("i8", 1 / 256, -128), "u8": Kind("u8", 1 / 256), "i16": Kind("i16", 1 / 32768)}[
        kind.name
    ]
    signed = {"i8": Kind("i8", 1 / 128), "u8": Kind("u8", 1 / 128, 128), "i16": unit}[kind.name]
    out(g, "LOGISTIC", [x], unit)
    out(g, "TANH", [x], signed)
    out(g, "SOFTMAX", [x], unit, s.SoftmaxOptionsT(1.0))
    out(g, "RELU", [x], unit)
    out(g, "LEAKY_RELU", [x], kind, s.LeakyReluOptionsT(0.2))
    out(g, "DEQUANTIZE", [x])
    out(g, "QUANTIZE", [x], Kind("i8", 0.05, 3))
    out(g, "QUANTIZE", [g.input((7,))], kind)
    if kind != I16:
        out(g, "HARD_SWISH", [x], kind)
        out(g, "L2_NORMALIZATION", [x], signed, s.L2NormOptionsT())


def reductions(g, kind):
    x = g.input((2, 3, 4, 5), kind)
    out(g, "MEAN", [x, [1, 2]], kind, s.ReducerOptionsT(True))
    out(g, "SUM", [x, [-1, 3]], kind, s.ReducerOptionsT())
    out(g, "REDUCE_MAX", [x, 0], kind, s.ReducerOptionsT())
    out(g, "REDUCE_MIN", [x, [1]], kind, s.ReducerOptionsT(True))
    out(g, "ARG_MAX", [x, -1], I32, s.ArgMaxOptionsT(s.TensorType.INT32))
    out(g, "ARG_MIN", [x, [1]], I64, s.ArgMinOptionsT(s.TensorType.INT64))
    g.output(*g.op("TOPK_V2", [x, 2], [((), kind), ((), I32)]))
    if kind == F32:
        out(g, "REDUCE_PROD", [x, [0]], kind, s.ReducerOptionsT())
        out(g, "CUMSUM", [x, 2], kind, s.CumsumOptionsT(True, True))
        out(
            g, "LOCAL_RESPONSE_NORMALIZATION", [x], kind, s.LocalResponseNormalizationOptionsT(2, 1, 0.3, 0.6)
        )


def movement(g, kind):
    x, image = g.input((2, 3, 4), kind), g.input((4, 4, 6, 8), kind)
    out(g, "RESHAPE", [x, [4, -1]], kind)
    out(g, "RESHAPE", [x], kind, s.ReshapeOptionsT([-1, 2]))
    out(g, "TRANSPOSE", [x, [2, 0, 1]], kind)
    out(g, "SQUEEZE", [g.one("EXPAND_DIMS", [x, -2], (), kind)], kind, s.SqueezeOptionsT([2]))
    out(g, "CONCATENATION", [x, x], kind, s.ConcatenationOptionsT(-2))
    out(g, "PACK", [x, x, x], kind, s.PackOptionsT(3, -1))
    g.output(*g.op("UNPACK", [x], [((), kind)] * 3, s.UnpackOptionsT(3, 1)))
    g.output(*g.op("SPLIT", [-1, x], [((), kind)] * 2, s.SplitOptionsT(2)))
    g.output(*g.op("SPLIT_V", [x, [1, -1], 2], [((), kind)] * 2, s.SplitVOptionsT(2)))
    out(g, "SLICE", [x, [1, 0, 1], [1, -1, 2]], kind)
    out(g, "PAD", [x, [[0, 1], [2, 0], [1, 1]]], kind)
    out(g, "PADV2", [x, [[1, 0], [0, 0], [0, 2]], g.constant(5, kind)], kind)
    for mode in (0, 1):
        out(g, "MIRROR_PAD", [x, [[1, 0], [2, 2], [0, 3]]], kind, s.MirrorPadOptionsT(mode))
    out(g, "REVERSE_V2", [x, [1]], kind)
    out(g, "TILE", [x, [1, 2, 2]], kind)
    out(g, "BROADCAST_TO", [x, [2, 2, 3, 4]], kind, version=2)
    out(g, "SPACE_TO_DEPTH", [image], kind, s.SpaceToDepthOptionsT(2))
    out(g, "DEPTH_TO_SPACE", [image], kind, s.DepthToSpaceOptionsT(2))
    out(g, "SPACE_TO_BATCH_ND", [image, [2, 3], [[1, 1], [0, 3]]], kind)
    out(g, "BATCH_TO_SPACE_ND", [image, [1, 2], [[0, 1], [2, 1]]], kind)
    for lists, masks in [
        (([0, -1, 1], [2, 0, 9], [1, -1, 2]), {}),
        (([1, 1, 1], [0, 0, 0], [1, -1, 1]), {"beginMask": 2, "endMask": 7}),
        (([-1, 1], [0, 3], [1, 1]), {"shrinkAxisMask": 1}),
        (([0, 0, 1], [0, 0, 3], [1, 1, 1]), {"ellipsisMask": 1, "newAxisMask": 2}),
        (([1, 1, 1], [1, 2, 2], [1, 1, 1]), {"offset": True}),
    ]:
        out(g, "STRIDED_SLICE", [x, *lists], kind, s.StridedSliceOptionsT(**masks))


def indexing(g):
    x, at = g.input((2, 3, 4)), g.input((2, 2), I32, (0, 1))
    start = g.input((3,), I32, (0, 1))
    out(g, "GATHER", [x, at], F32, s.GatherOptionsT(1))
    out(g, "GATHER", [x, at], F32, s.GatherOptionsT(-1, 1))
    out(g, "GATHER_ND", [x, at])
    out(g, "SCATTER_ND", [at, g.input((2, 4)), [2, 3, 4]])
    out(g, "SLICE", [x, start, [1, 2, 3]])
    out(g, "DYNAMIC_UPDATE_SLICE", [x, g.input((2, 1, 2)), g.input((3,), I32, (-2, 5))])
    out(g, "EMBEDDING_LOOKUP", [start, g.weights((5, 6), Kind("i8", 0.1))])
    on, off = g.constant(2, F32), g.constant(-1, F32)
    out(g, "ONE_HOT", [g.input((5,), I32, (-1, 4)), 4, on, off], F32, s.OneHotOptionsT(0))
    out(g, "REVERSE_SEQUENCE", [x, g.input((3,), I32, (0, 4))], F32, s.ReverseSequenceOptionsT(2, 1))
    shape = g.one("SHAPE", [x], (3,), I32, s.ShapeOptionsT(s.TensorType.INT32))
    out(g, "FILL", [g.one("BROADCAST_ARGS", [shape, [2, 1, 1, 1]], (4,), I32), g.input(())])
    out(g, "RANGE", [1, g.one("RANK", [x], (), I32), 1], I32)
    # The data decides the sizes of these two, so they are summed.
    places = g.one("WHERE", [g.input((3, 4), BOOL)], (), I64)
    out(g, "SUM", [places, 0], I64, s.ReducerOptionsT())
    distinct, numbers = g.op("UNIQUE", [g.input((9,), I32, (0, 4))], [((), I32)] * 2, s.UniqueOptionsT())
    g.output(numbers, g.one("GATHER", [distinct, numbers], (), I32, s.GatherOptionsT()))


def layer(g, data: Kind, weights: str, shape, axis, per_channel=True):
    """Weights and a bias."""
    count = shape[axis]
    if weights == "f32":
        return g.weights(shape), g.weights((count,))
    if weights == "f16":
        return g.one("DEQUANTIZE", [g.weights(shape, Kind("f16"))], shape, version=3), g.weights((count,))
    scales = np.linspace(1, 2, count if per_channel and weights != "u8" else 1) * (
        0.01 if weights == "i4" else 6e-4
    )
    matrix = g.weights(shape, Kind(weights, scales, 131 if weights == "u8" else 0, axis))
    if data == F32:
        return matrix, g.weights((count,))
    bias = Kind("i64" if data.name == "i16" else "i32", scales * data.scale)
    return matrix, g.weights((count,), bias, (-3000, 3000))


def products(g, kind, weights):
    image = g.input((2, 7, 6, 4), kind)
    make = partial(layer, g, kind, weights)
    out(g, "CONV_2D", [image, *make((5, 3, 2, 4), 0)], kind, s.Conv2DOptionsT(SAME, 1, 2, RELU))
    out(g, "CONV_2D", [image, *make((3, 2, 3, 4), 0, False)], kind, s.Conv2DOptionsT(VALID, 1, 1, 0, 2, 1))
    depthwise = s.DepthwiseConv2DOptionsT(SAME, 2, 1, 2, RELU6)
    out(g, "DEPTHWISE_CONV_2D", [image, *make((1, 3, 3, 8), 3)], kind, depthwise, version=2)
    out(g, "FULLY_CONNECTED", [image, *make((5, 24), 0, False)], kind, s.FullyConnectedOptionsT(RELU))
    kept = s.FullyConnectedOptionsT(keepNumDims=True, asymmetricQuantizeInputs=True)
    out(g, "FULLY_CONNECTED", [image, make((3, 4), 0)[0], None], kind, kept)
    for padding, size in [] if weights == "i4" else [(SAME, [13, 12]), (VALID, [16, 13])]:
        matrix, bias = make((3, 3, 3, 4), 0)
        options = s.TransposeConvOptionsT(padding, 2, 2, RELU)
        out(g, "TRANSPOSE_CONV", [[2, *size, 3], matrix, image, bias], kind, options)


def more_products(g):
    volume = g.input((1, 4, 5, 3, 2))
    options = s.Conv3DOptionsT(SAME, 2, 1, 2, RELU)
    out(g, "CONV_3D", [volume, g.weights((2, 3, 2, 2, 3)), g.weights((3,))], F32, options)
    out(g, "CONV_3D_TRANSPOSE", [[1, 8, 10, 3, 3], g.weights((2, 3, 2, 3, 2)), volume], F32, options)
    grouped = [g.input((1, 5, 5, 6)), g.weights((4, 2, 2, 3)), g.weights((4,))]
    out(g, "CONV_2D", grouped, F32, s.Conv2DOptionsT(SAME, 1, 1))
    out(
        g, "BATCH_MATMUL", [g.input((2, 1, 4, 3)), g.input((3, 5, 4))], F32, s.BatchMatMulOptionsT(True, True)
    )
    wide = Kind("i8", 0.3, 5)
    out(g, "BATCH_MATMUL", [g.input((2, 3, 4), I8), g.input((2, 4, 5), I8)], wide, s.BatchMatMulOptionsT())
    out(
        g,
        "BATCH_MATMUL",
        [g.input((2, 3, 8)), g.weights((8, 5), Kind("i8", 0.01))],
        F32,
        s.BatchMatMulOptionsT(),
    )


def images(g, kind):
    image = g.input((1, 5, 7, 3), kind)
    for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"] + ["L2_POOL_2D"] * (kind == F32):
        out(g, name, [image], kind, s.Pool2DOptionsT(SAME, 2, 1, 3, 2, RELU6))
        out(g, name, [image], kind, s.Pool2DOptionsT(VALID, 2, 2, 2, 2))
    for flags in [(False, False), (True, False), (False, True)]:
        for size in ([10, 21], [3, 9]):
            out(g, "RESIZE_BILINEAR", [image, size], kind, s.ResizeBilinearOptionsT(*flags))
            out(g, "RESIZE_NEAREST_NEIGHBOR", [image, size], kind, s.ResizeNearestNeighborOptionsT(*flags))


def detection(g, regular, kind=F32):
    """There are always enough boxes to fill the outputs, since LiteRT leaves the rest undefined."""
    settings = {
        "max_detections": 5, "max_classes_per_detection": 1, "detections_per_class": 3, "num_classes": 3,
        "use_regular_nms": regular, "nms_score_threshold": 0.2, "nms_iou_threshold": 0.3, "y_scale": 10.0,
        "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0, "_output_quantized": True,
    }  # fmt: skip
    inputs = [
        g.input((1, 40, 4), kind),
        g.input((1, 40, 4), values=(0, 1)),
        g.weights((40, 4), values=(0.2, 0.8)),
    ]
    if kind != F32:
        inputs[2] = g.weights((40, 4), Kind("u8", 1 / 256), (50, 200))
    g.output(
        *g.op("TFLite_Detection_PostProcess", inputs, [((), F32)] * 4, custom=flexbuffers.Dumps(settings))
    )


def suppression(g):
    inputs = [g.input((20, 4)), g.input((20,)), 12, g.constant(0.2, F32), g.constant(0.5, F32)]
    g.output(*g.op("NON_MAX_SUPPRESSION_V4", inputs, [((), I32)] * 2))
    outputs = [((), I32), ((), F32), ((), I32)]
    g.output(*g.op("NON_MAX_SUPPRESSION_V5", [*inputs, g.constant(0, F32)], outputs))


def for_each(make, *kinds):
    return {f"{make.__name__}_{kind.name}": partial(make, kind=kind) for kind in kinds}


MODELS = {
    **{make.__name__: make for make in (float_functions, logic, indexing, more_products, suppression)},
    **for_each(arithmetic, F32, I32, I8, U8, I16),
    **for_each(quantized_functions, I8, U8, I16),
    **for_each(reductions, F32, I8),
    **for_each(movement, F32, I8),
    **for_each(images, F32, I8, U8),
    **{
        f"products_{kind.name}_{weights}": partial(products, kind=kind, weights=weights)
        for kind, weights in [
            (F32, "f32"),
            (F32, "f16"),
            (F32, "i8"),
            (I8, "i8"),
            (I8, "i4"),
            (U8, "u8"),
            (I16, "i8"),
        ]
    },
    "detection_fast": partial(detection, regular=False),
    "detection_regular": partial(detection, regular=True),
    "detection_u8": partial(detection, regular=False, kind=U8),
}
