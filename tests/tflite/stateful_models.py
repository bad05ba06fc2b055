"""Small TFLite models with recurrent layers, variables and subgraphs."""

from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as s

from tests.tflite.builder import BOOL, F32, HANDLE, I32, Graph, Kind
from tests.tflite.operator_models import I8, RELU, VALID

TANH = 4


def lstm_inputs(g, x, weights=F32, coupled=False, peepholes=False, outputs=None, normalized=False):
    cells, batch, width = 6, 2, outputs or 6
    gates = [not coupled, True, True, True]

    def per_gate(shape, kind, present=gates):
        return [g.weights(shape, kind) if has else None for has in present]

    return [
        x,
        *per_gate((cells, x.shape[-1]), weights),
        *per_gate((cells, width), weights),
        *per_gate((cells,), F32, [peepholes and has for has in gates[:3]]),
        *per_gate((cells,), F32),
        g.weights((width, cells), weights) if outputs else None,
        g.weights((width,)) if outputs else None,
        g.tensor((batch, width), isVariable=True),
        g.tensor((batch, cells), isVariable=True),
        *per_gate((cells,), F32, [normalized and has for has in gates]),
    ]


def float_lstm(g, time_major=False, **form):
    x = g.input((3, 2, 5) if time_major else (2, 3, 5))
    options = s.UnidirectionalSequenceLSTMOptionsT(TANH, 0.6, 0.3, time_major)
    g.output(g.one("UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_inputs(g, x, **form), options=options))


def lstm_step(g):
    g.output(g.one("LSTM", lstm_inputs(g, g.input((2, 5))), options=s.LSTMOptionsT(TANH)))


def integer_lstm(g, steps=4):
    x, hidden = g.input((1, steps, 5), I8), Kind("i8", 1 / 128, 3)
    scales = [0.002, 0.003, 0.0025, 0.0015]
    inputs = [x, *(g.weights((6, 5), Kind("i8", scale)) for scale in scales)]
    inputs += [g.weights((6, 6), Kind("i8", 2 * scale)) for scale in scales] + [None] * 3
    inputs += [g.weights((6,), Kind("i32", scale * I8.scale), (-5000, 5000)) for scale in scales] + [None] * 2
    inputs += [g.tensor((1, 6), kind, isVariable=True) for kind in (hidden, Kind("i16", 2**-11))] + [None] * 4
    between = [g.tensor((0,), kind).number for kind in [F32] * 4 + [hidden]]
    options = s.UnidirectionalSequenceLSTMOptionsT(TANH, 10.0)
    g.output(g.one("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (), hidden, options, intermediates=between))


def svdf(g, integer):
    kinds = [
        I8,
        Kind("i8", 0.004),
        Kind("i16", 1e-5),
        Kind("i32", 1e-8),
        Kind("i16", 1e-3),
        Kind("i8", 0.02, -128),
    ]
    data, features, time, bias, state, result = kinds if integer else [F32] * 6
    inputs = [
        g.input((2, 5), data),
        g.weights((6, 5), features),
        g.weights((6, 4), time),
        g.weights((3,), bias),
    ]
    inputs.append(g.tensor((2, 24), state, isVariable=True))
    g.output(g.one("SVDF", inputs, (), result, s.SVDFOptionsT(2, RELU)))


def handle(g, name):
    return g.one("VAR_HANDLE", [], (), HANDLE, s.VarHandleOptionsT("", name))


def initialize(g, values):
    """`values` has an array and a kind for each variable."""
    once = Graph(g.model)
    for name, (array, kind) in values.items():
        once.op("ASSIGN_VARIABLE", [handle(once, name), once.constant(array, kind)])
    g.op("CALL_ONCE", [], options=s.CallOnceOptionsT(once.number))


def streaming_convolution(g):
    """As a wake word keeps its last frames. They start with other values than the zero point."""
    initialize(g, {"stream/states": (np.arange(16).reshape(1, 2, 1, 8) * 9 - 60, I8)})
    frames = handle(g, "stream/states")
    past = g.one("READ_VARIABLE", [frames], (1, 2, 1, 8), I8)
    window = g.one(
        "CONCATENATION", [past, g.input((1, 1, 1, 8), I8)], (1, 3, 1, 8), I8, s.ConcatenationOptionsT(1)
    )
    g.op("ASSIGN_VARIABLE", [frames, g.one("SLICE", [window, [0, 1, 0, 0], [1, 2, 1, 8]], (1, 2, 1, 8), I8)])
    weights, bias = g.weights((4, 3, 1, 8), Kind("i8", 0.001)), g.weights((4,), Kind("i32", 0.001 * I8.scale))
    g.output(g.one("CONV_2D", [window, weights, bias], (1, 1, 1, 4), I8, s.Conv2DOptionsT(VALID, 1, 1)))


def add(g, a, b):
    return g.one("ADD", [a, b], a.shape, a.kind, s.AddOptionsT())


def branches(g):
    """One branch adds to a variable, and the other reads one that never changes."""
    initialize(g, {"total": ([1.5] * 3, F32), "fixed": ([1, 2, 3], F32)})
    then, otherwise = Graph(g.model), Graph(g.model)
    total = handle(then, "total")
    more = add(then, then.input((3,)), then.one("READ_VARIABLE", [total], (3,)))
    then.op("ASSIGN_VARIABLE", [total, more])
    then.output(more)
    fixed = otherwise.one("READ_VARIABLE", [handle(otherwise, "fixed")], (3,))
    otherwise.output(add(otherwise, otherwise.input((3,)), fixed))
    y = g.one(
        "IF", [g.input((1,), BOOL), g.input((3,))], (3,), F32, s.IfOptionsT(then.number, otherwise.number)
    )
    g.output(y, g.one("READ_VARIABLE", [handle(g, "total")], (3,)))


def loop(g, counted):
    """Writes running sums into a list, as converters spell that, and counts its trips in a variable."""
    initialize(g, {"trips": (0, I32)})
    kinds = [((), I32), ((), I32), ((4, 3), F32), ((1, 3), F32), ((4, 3), F32)]
    condition, body = Graph(g.model), Graph(g.model)
    k, end, *_ = (condition.input(*kind) for kind in kinds)
    condition.output(condition.one("LESS", [k, end], (), BOOL))

    k, end, rows, total, sums = (body.input(*kind) for kind in kinds)
    after = add(body, k, 1)

    def pair(first, second):
        return body.one("PACK", [first, second], (2,), I32, s.PackOptionsT(2, 0))

    def cut(x, start, count):
        return body.op(
            "SLICE", [x, pair(start, 0), pair(count, -1)], [body.tensor((1, 3), shapeSignature=[-1, 3])]
        )[0]

    total = add(body, total, cut(rows, k, 1))
    parts = [cut(sums, 0, k), total, cut(sums, after, -1)]
    body.output(
        after, end, rows, total, body.one("CONCATENATION", parts, (4, 3), F32, s.ConcatenationOptionsT(0))
    )
    trips = handle(body, "trips")
    body.op("ASSIGN_VARIABLE", [trips, add(body, body.one("READ_VARIABLE", [trips], (), I32), 1)])

    initial = [
        0,
        4 if counted else g.input((), I32, (0, 4)),
        g.input((4, 3)),
        g.input((1, 3)),
        g.input((4, 3)),
    ]
    results = g.op("WHILE", initial, kinds, s.WhileOptionsT(condition.number, body.number))
    g.output(results[0], *results[3:], g.one("READ_VARIABLE", [handle(g, "trips")], (), I32))


def composite(g):
    inner = Graph(g.model)
    inner.output(inner.one("TANH", [add(inner, inner.input((4,)), inner.input((4,)))], (4,)))
    options = s.StableHLOCompositeOptionsT("test.activation", inner.number, [0, 36, 1])
    g.output(g.one("STABLEHLO_COMPOSITE", [g.input((4,)), g.weights((4,))], (4,), F32, options))


MODELS = {
    "lstm": float_lstm,
    "lstm_time_major_coupled": partial(float_lstm, time_major=True, coupled=True, peepholes=True),
    "lstm_projected_normalized": partial(float_lstm, outputs=4, peepholes=True, normalized=True),
    "lstm_hybrid": partial(float_lstm, weights=Kind("i8", 0.004)),
    "lstm_step": lstm_step,
    "lstm_i8": integer_lstm,
    "lstm_i8_one_step": partial(integer_lstm, steps=1),
    "svdf": partial(svdf, integer=False),
    "svdf_i8": partial(svdf, integer=True),
    "streaming_convolution": streaming_convolution,
    "branches": branches,
    "counted_loop": partial(loop, counted=True),
    "open_loop": partial(loop, counted=False),
    "composite": composite,
}
