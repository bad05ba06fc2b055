"""Fourier transforms and the mel scale with random operands."""

import numpy as np

from tests.operators.oracle import Array, Case, Const, Draw, check, ints


def test_dft() -> None:
    def dft(draw: Draw) -> Case:
        n = draw.one_of(2, 3, 7, 12, 64, 90, 131, 262, 400, 512)
        inverse = draw.flag()
        onesided = 0 if inverse else draw.flag()
        axis = draw.between(1, 2)
        shape = [2, 2, 1 if onesided else draw.between(1, 2)]
        shape.insert(axis, n)
        length = draw.one_of(None, ints(n + draw.between(0, 2)))
        varying = [(0, axis)] if n < 10 and length is None else [(0, 0)]
        attributes = {"inverse": inverse, "onesided": onesided}
        return Case("DFT", 20, [draw.tensor(shape), length, ints(axis)], attributes, varying=varying)

    check(dft, tolerance="model")


def test_stft() -> None:
    def stft(draw: Draw) -> Case:
        length = draw.one_of(8, 20, 64)
        window = draw.one_of(None, Const(draw.tensor([length])))
        inputs: list[Array | Const | None] = [
            draw.tensor([2, length + 20, 1]),
            ints(draw.between(1, 9)),
            window,
            ints(length),
        ]
        return Case("STFT", 17, inputs, {"onesided": draw.flag()}, varying=draw.one_of((), [(0, 1)]))

    check(stft, 12, "model")


def test_mel_weight_matrix() -> None:
    def mel(draw: Draw) -> Case:
        sizes = [ints(draw.one_of(8, 40)), ints(draw.one_of(64, 400, 512)), ints(16000)]
        edges = [np.array(hertz, np.float32) for hertz in (draw.one_of(0, 20, 125), draw.one_of(3800, 7600))]
        return Case("MelWeightMatrix", 17, [*sizes, *edges])

    check(mel, 8)
