"""TopK, Unique and NonMaxSuppression with random operands."""

import numpy as np

from tests.operators.oracle import Array, Case, Const, Draw, check, ints


def test_top_k() -> None:
    def top_k(draw: Draw) -> Case:
        shape = draw.shape(1, 3)
        [axis] = draw.axes(len(shape), 1)
        shape[axis] = draw.one_of(1, 5, 16, 37, 100)
        x = draw.tensor(shape, np.int64).astype(draw.one_of(np.float32, np.float64, np.int32, np.int64))
        k = ints([min(draw.one_of(1, 3, 18, 40, 90), shape[axis])])
        varying = draw.one_of((), [(0, axis % len(shape))])
        return Case(
            "TopK", 11, [x, k if draw.flag() else k.value], {"axis": axis, "largest": draw.flag()}, 2, varying
        )

    check(top_k, 60)


def test_unique() -> None:
    def unique(draw: Draw) -> Case:
        shape = [draw.between(1, 30), *draw.several(draw.between(0, 2), 1, 2)]
        x = (draw.tensor(shape, np.int64) // 7).astype(draw.one_of(np.float32, np.int64, np.int8))
        attributes = {"sorted": draw.flag()} | draw.one_of({}, {"axis": 0}, {"axis": -1})
        return Case("Unique", 11, [x], attributes, 4, draw.one_of((), [(0, 0)]))

    check(unique)


def test_non_max_suppression() -> None:
    def suppression(draw: Draw) -> Case:
        batch, classes = draw.several(2, 1, 3)
        count = draw.between(1, 25)
        scores = np.round(draw.tensor([batch, classes, count]), 1)
        most = ints([draw.one_of(0, 3, 2**62)])
        thresholds = [Const(np.array([draw.one_of(0.1, 0.4)], np.float32)) for _ in range(draw.between(0, 2))]
        inputs: list[Array | Const] = [
            np.abs(draw.tensor([batch, count, 4])),
            scores,
            most if draw.flag() else most.value,
            *thresholds,
        ]
        varying = draw.one_of((), [(0, 1), (1, 2)])
        return Case("NonMaxSuppression", 11, inputs, {"center_point_box": draw.flag()}, varying=varying)

    check(suppression)
