"""com.microsoft.Tokenizer, alone and as scikit-learn's vectorisers use it."""

from typing import Any

import pytest

from tests.importer.graphs import agree, strings
from tests.operators.oracle import Case, Draw, check

PIECES = ["a", "b", "ab", "B", "7", "_", " ", " ", ", ", ".", "\n", "é", "日", "😀"]
EXPRESSIONS = [".", "[a-zA-Z0-9_]+", r"\b\w\w+\b", "a|ab", r"\S+", "a*", "^a|b$", "..", "[^ ]b?", r"\Bb"]
SEPARATORS = [
    [""],
    [" "],
    [" ", r"\.", ","],
    [", ", " "],
    [r"\s+"],
    ["^a", "b$"],
    ["a", "^b"],
    [r"\b"],
    ["é"],
]


def tokenizer(text: Any, **attributes: Any) -> Case:
    defaults = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    return Case("Tokenizer", 1, [text], defaults | attributes, varying=[(0, 0)], domain="com.microsoft")


def test_random_texts() -> None:
    def tokenize(draw: Draw) -> Case:
        texts = ["".join(draw.one_of(*PIECES) for _ in range(draw.between(0, 8))) for _ in range(4)]
        name, choices = draw.one_of(("tokenexp", EXPRESSIONS), ("separators", SEPARATORS))
        mode: dict[str, Any] = {name: draw.one_of(*choices)}
        by_character = mode in ({"tokenexp": "."}, {"separators": [""]})
        return tokenizer(
            strings(texts).reshape(draw.one_of([4], [2, 2])),
            mark=draw.flag(),
            mincharnum=1 if by_character else draw.between(1, 3),
            pad_value=draw.one_of("", "#", "<padding>"),
            **mode,
        )

    check(tokenize, 50)


@pytest.mark.parametrize("mode", [{"tokenexp": "[a-z]+"}, {"separators": [", ", " "]}])
def test_in_c(mode: dict[str, Any]) -> None:
    """The second text has no token, and the third fills the whole capacity."""
    texts = [["to be, or not", "", "été"], [" "], ["x" * 64, "a " * 32]]
    model = tokenizer(strings(texts[0]), mark=1, **mode).model()
    agree(model, *[{"x0": strings(text)} for text in texts], options="--dim N<=3")
