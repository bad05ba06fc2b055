"""com.microsoft.Tokenizer, alone and as scikit-learn's vectorisers use it."""

from typing import Any

import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import TfidfVectorizer

from tests.importer.graphs import agree, strings
from tests.operators.oracle import Case, Draw, check, giving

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
        mode: dict[str, Any] = {"tokenexp": draw.one_of(*EXPRESSIONS)}
        if draw.flag():
            mode = {"separators": draw.one_of(*SEPARATORS)}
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


@pytest.mark.parametrize("analyzer", ["word", "char"])
def test_an_export_of_scikit_learn(analyzer: str) -> None:
    vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2 if analyzer == "word" else 1))
    vectorizer.fit(["The pump is hot", "all good, all quiet", "Valve stuck. Open it again"])
    model = to_onnx(vectorizer, initial_types=[("text", StringTensorType([2, 1]))], target_opset=18)
    texts = ["Open the VALVE: the pump is stuck", "all quiet"]
    expected = vectorizer.transform(texts).toarray().astype("float32")
    agree(model, {"text": strings(texts).reshape(2, 1)}, oracle=giving([expected]))
