"""Einsum, determinants, inverses and distances with random operands."""

import numpy as np

from tests.operators.oracle import Case, Draw, check, check_models

EQUATIONS = {
    "ij,jk,kl->li": [[2, 3], [3, 4], [4, 2]],
    "ab,cd,bc,d": [[2, 3], [4, 5], [3, 4], [5]],
    "...ij,...jk": [[2, 1, 3, 4], [1, 5, 4, 2]],
    "b i , b j -> b i j": [[2, 3], [2, 4]],
    "ii": [[3, 3]],
    "iji,k->j": [[3, 2, 3], [4]],
    "Ba,aA->AB": [[2, 3], [3, 4]],
    "i...,i...->...": [[3, 2, 2], [3, 2, 2]],
    "ij,ij->i": [[2, 1], [2, 3]],
    ",i->i": [[], [3]],
}


def test_einsum() -> None:
    draw = Draw(0)
    cases = [
        Case("Einsum", 12, [draw.tensor(shape) for shape in shapes], {"equation": equation})
        for equation, shapes in EQUATIONS.items()
    ]
    check_models([(case.model(), case.feeds()) for case in cases], "case")


def test_det() -> None:
    draw = Draw(0)
    matrices = [draw.tensor([3, n, n]) for n in range(1, 8)]
    for x in matrices:
        x[0, 0, 0] = 0  # Needs another pivot.
        x[1, :, 0] = 0  # Has none.
    cases = [Case("Det", 11, [x], varying=[(0, 0)]) for x in matrices]
    check_models([(case.model(), case.feeds()) for case in cases], "case")


def test_inverse() -> None:
    def inverse(draw: Draw) -> Case:
        """The large elements lie off the diagonal, so that rows must be swapped."""
        n, dtype = draw.between(1, 6), draw.one_of(np.float32, np.float64)
        large = 8 * draw.generator.permutation(np.eye(n, dtype=dtype))
        x = draw.tensor([*draw.shape(0, 2), n, n], dtype) * draw.flag() + large
        return Case("Inverse", 1, [x], varying=[(0, 0)] * (x.ndim > 2), domain="com.microsoft")

    check(inverse, tolerance="case")


def test_distances() -> None:
    def distances(draw: Draw) -> Case:
        dtype, features = draw.one_of(np.float32, np.float64), draw.between(2, 9)
        inputs = [draw.tensor([rows, features], dtype) for rows in draw.several(2, 1, 5)]
        metric = draw.one_of("euclidean", "sqeuclidean")
        return Case("CDist", 1, inputs, {"metric": metric}, varying=[(0, 0)], domain="com.microsoft")

    check(distances, tolerance="case")
