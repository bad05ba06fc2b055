from tests.operators.oracle import Case, Draw, check_models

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
