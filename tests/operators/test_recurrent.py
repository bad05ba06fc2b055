"""RNN, GRU and LSTM with random attributes."""

from typing import Any

import numpy as np
import pytest

from tests.operators.oracle import Array, Case, Const, Draw, check

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
# How many of alpha and beta each takes.
COEFFICIENTS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0}
COEFFICIENTS |= {"LeakyRelu": 1, "Elu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


def activations(draw: Draw, count: int) -> dict[str, Any]:
    names = [draw.one_of(*COEFFICIENTS) for _ in range(count)]
    lists = {
        "activations": names,
        "activation_alpha": [draw.one_of(0.25, 0.5) for name in names if COEFFICIENTS[name] > 0],
        "activation_beta": [draw.one_of(0.25, 0.5) for name in names if COEFFICIENTS[name] > 1],
    }
    return {key: values for key, values in lists.items() if values}


@pytest.mark.parametrize("op", GATES)
def test_recurrent(op: str) -> None:
    def recurrent(draw: Draw) -> Case:
        steps, batch, features, hidden = draw.several(4, 1, 4)
        direction = draw.one_of("forward", "reverse", "bidirectional")
        sides = 2 if direction == "bidirectional" else 1
        width = GATES[op] * hidden

        def small(*shape: int) -> Array:
            return draw.tensor(shape) / 3

        lengths = np.array(draw.several(batch, 1, steps), np.int32)
        optional = [small(sides, 2 * width), lengths, small(sides, batch, hidden)]
        attributes: dict[str, Any] = {"hidden_size": hidden, "direction": direction}
        if op == "LSTM":
            optional += [small(sides, batch, hidden), small(sides, 3 * hidden)]
            attributes["input_forget"] = draw.flag()
        if op == "GRU":
            attributes["linear_before_reset"] = draw.flag()
        if draw.flag():
            attributes["clip"] = 0.4
        if draw.flag():
            attributes |= activations(draw, sides * ACTIVATIONS[op])
        weights = [Const(small(sides, width, features)), Const(small(sides, width, hidden))]
        inputs = [small(steps, batch, features), *weights, *(draw.one_of(x, None) for x in optional)]
        outputs = 3 if op == "LSTM" else 2
        return Case(op, draw.one_of(7, 14), inputs, attributes, outputs, draw.one_of((), [(0, 0)]))

    check(recurrent, 40, "case")
