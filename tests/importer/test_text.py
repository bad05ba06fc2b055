"""Operators on strings."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import onnxcc
from tests.importer.graphs import agree, compile_in, parse, strings
from tests.operators.oracle import Draw
from tests.product import quickly_loaded

WORDS = [
    "",
    "a",
    "ab",
    "abab",
    "b",
    "A",
    "a b",
    "a\nb",
    "é",
    "É",
    "日本",
    "12",
    "1.5",
    "x_y",
    "-",
    "aaaa",
    "😀",
]
PATTERNS = [
    *[
        "",
        "a|b|",
        "(ab)*",
        "(?:a|b)+?",
        "a{2,}",
        "a{0,1}b{1}",
        "a{,",
        ".",
        "..",
        "(?s)a.b",
        "a.b",
        "[^a]",
        "[a-]",
    ],
    *[r"\d+(\.\d*)?", r"\w+", r"\W", r"[\s\w]+", "[[:upper:]]", "[[:^alpha:]]+", "(?i)[aé]", "(?i:a)b"],
    *[r"^a\b.\bb$", r"a\Bb", r"(?m)a$\n^b", r"[\x{100}-\x{FFFF}]+", r"\x61\Q b\E", "(?P<n>a*)*", "[]a]"],
]


def with_nodes(nodes: list[onnx.NodeProto], kind: int = onnx.TensorProto.STRING) -> onnx.ModelProto:
    """A model of one input, x, with every node's outputs."""
    model = parse("g () => () {}")
    model.graph.node.extend(nodes)
    model.graph.input.append(helper.make_tensor_value_info("x", kind, None))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for node in nodes for name in node.output)
    return model


def test_regular_expressions() -> None:
    nodes = [helper.make_node("RegexFullMatch", ["x"], [f"y{k}"], pattern=p) for k, p in enumerate(PATTERNS)]
    agree(with_nodes(nodes), {"x": strings(WORDS)})


def test_regular_expressions_that_ignore_case() -> None:
    letters = [*"kKsSſσςΣiIİıßẞµμΜǄǅǆếẾ日-", "\N{KELVIN SIGN}"]  # noqa: RUF001
    patterns = [f"(?i){item}" for item in [*letters, r"\w", r"\W", "[^k]", "[a-z]"]]
    nodes = [helper.make_node("RegexFullMatch", ["x"], [f"y{k}"], pattern=p) for k, p in enumerate(patterns)]
    agree(with_nodes(nodes), {"x": strings(letters)})


@pytest.mark.parametrize("pattern", [b"\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"])
def test_pattern_that_is_not_utf8(tmp_path: Path, pattern: bytes) -> None:
    model = with_nodes([helper.make_node("RegexFullMatch", ["x"], ["y"], pattern=pattern)])
    status, said = compile_in(tmp_path, model, "--shape", "x=1")
    assert status == 3 and "UTF-8" in said


@pytest.mark.parametrize(
    "attributes", [{}, {"maxsplit": 1}, {"delimiter": "aa"}, {"delimiter": " ", "maxsplit": 2}]
)
def test_split(attributes: dict[str, Any]) -> None:
    node = helper.make_node("StringSplit", ["x"], ["y", "n"], **attributes)
    agree(with_nodes([node]), {"x": strings([["aaaaa", " a  b c"], ["x y", "baab aa"]])})


def test_normalizer() -> None:
    node = helper.make_node(
        "StringNormalizer",
        ["x"],
        ["y"],
        case_change_action="UPPER",
        stopwords=["The", "été"],
        locale="C.UTF-8",
    )
    agree(with_nodes([node]), {"x": strings(["the", "Été", "Привет", "naïve", "λόγος", "日本"])})


@pytest.mark.parametrize("action", ["LOWER", "UPPER"])
def test_normalizer_knows_every_letter(action: str) -> None:
    letters = "".join(c for c in map(chr, range(1, 0x1F000)) if c.lower() != c or c.upper() != c) + " 日本😀"
    words = [letters[k : k + 30] for k in range(0, len(letters), 30)]
    node = helper.make_node("StringNormalizer", ["x"], ["y"], case_change_action=action, locale="C.UTF-8")
    agree(with_nodes([node]), {"x": strings(words)})


def test_a_string_that_outgrows_its_capacity_is_an_error() -> None:
    node = helper.make_node("StringNormalizer", ["x"], ["y"], case_change_action="LOWER")
    lowered = quickly_loaded(
        onnxcc.compile(with_nodes([node]), options=["--shape=x=1", "--capacity=string=4"])
    )
    assert lowered(strings(["ȺB"]))[0].tolist() == ["ⱥb"]
    with pytest.raises(onnxcc.Error, match="ERR_SIZE"):
        lowered(strings(["ȺȺ"]))


def test_a_string_of_the_model_may_grow() -> None:
    graph = """g (int64[1] at) => (string[] y) <string[2] words = {"ɐ", "b"}> {
        x = Gather(words, at) y = StringNormalizer<case_change_action="UPPER", locale="C.UTF-8">(x) }"""
    agree(parse(graph), {"at": np.array([0])})


def test_stopword_with_a_capital_of_another_length() -> None:
    node = helper.make_node("StringNormalizer", ["x"], ["y"], stopwords=["İz", "ẾT"], locale="C.UTF-8")
    agree(with_nodes([node]), {"x": strings(["İZ", "Ết", "kept"])})


def test_movement() -> None:
    model = parse("""g (string[2,3] x, int64[2] at, bool[3] mask)
        => (string[] a, string[] b, int64[2] s, bool[] e)
        <string[1,3] extra = {"one", "a much longer one", ""}, string none = {"-"}> {
        all = Concat<axis=0>(x, extra) t = Transpose(all) a = Gather<axis=1>(t, at)
        b = Where(mask, x, none) s = Shape(a) word = Constant<value_string = "a">() e = Equal(all, word) }""")
    feed = {
        "x": strings(WORDS[:6]).reshape(2, 3),
        "at": np.array([-1, 0]),
        "mask": np.array([True, False, True]),
    }
    agree(model, feed)


def test_casts_of_integers() -> None:
    model = parse("g (int64[7] x) => (string[7] s, int64[7] y) { s = Cast<to=8>(x) y = Cast<to=7>(s) }")
    agree(model, {"x": np.array([0, 9, 10, -1, -4096, 2**63 - 1, -(2**63)])})


def test_cast_to_floats() -> None:
    texts = ["0", "-1.5", "+.25", "314.15926", "1e-5", "1E8", "-2.5e+3", "7.", "0e999", "INF", "-inf", "NaN"]
    agree(parse("g (string[12] x) => (float[12] y) { y = Cast<to=1>(x) }"), {"x": strings(texts)})


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_tf_idf(mode: str) -> None:
    draw = Draw(7)
    node = helper.make_node(
        "TfIdfVectorizer",
        ["x"],
        ["y"],
        mode=mode,
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
        pool_strings=["b", "a", "ab", *["a", "b"], *["b", "b"], *["a", "ab", "a"], *["b", "a", "a"]],
        ngram_counts=[0, 3, 7],
        ngram_indexes=[6, 0, 1, 2, 5, 4, 3],
        weights=[1.5, 2.0, 0.5, 3.0, 0.25, 4.0, 5.0],
    )
    agree(
        with_nodes([node]), {"x": strings([[draw.one_of(*WORDS[1:5]) for _ in range(24)] for _ in range(2)])}
    )


@pytest.mark.parametrize("attributes", ["sorted = 1", "sorted = 0"])
def test_unique(attributes: str) -> None:
    outputs = "string[] y, int64[] first, int64[] inverse, int64[] counts"
    model = parse(
        f"g (string[2,6] x) => ({outputs}) {{ y, first, inverse, counts = Unique<{attributes}>(x) }}"
    )
    agree(model, {"x": strings([["b", "ab", "", "é", "a", "b"], ["a", "b", "abab", "A", "é", "ab"]])})


@pytest.mark.parametrize(
    ("kind", "keys", "data"),
    [
        ("string", 'keys_strings = ["a", "b", "a"]', strings(["a", "b", "c"])),
        ("int64", "keys_int64s = [7, 8, 7]", np.array([7, 8, 9])),
    ],
)
def test_the_last_of_a_repeated_key_counts(kind: str, keys: str, data: Any) -> None:
    node = f"y = ai.onnx.ml.LabelEncoder<{keys}, values_int64s = [1, 2, 3]>(x)"
    model = parse(f"g ({kind}[3] x) => (int64[3] y) {{ {node} }}")
    model.opset_import.add(domain="ai.onnx.ml", version=4)
    agree(model, {"x": data}, oracle=ReferenceEvaluator)
