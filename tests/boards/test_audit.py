"""What a reader of the generated C finds, and what cppcheck does."""

import re
from pathlib import Path

import pytest

from tests.cli import commands
from tests.cli.commands import DIGITS, DIGITS_INT8
from tests.decoders import tiny
from tests.layers import noise, with_weights
from tests.product import ROOT, TABLE, TONE, TONE_STATES, Need, run

MODELS = [
    [DIGITS],
    [DIGITS_INT8],
    [DIGITS_INT8, "--optimize=ram"],
    [TONE, *TONE_STATES],
    [TABLE],
]
NEEDLESS_CONDITIONS = {
    "duplicateCondition",
    "identicalConditionAfterEarlyExit",
    "identicalInnerCondition",
    "knownConditionTrueFalse",
    "oppositeInnerCondition",
    "redundantCondition",
}


@pytest.mark.parametrize("words", MODELS, ids=["f32", "int8", "chains", "state", "table"])
def test_cppcheck_finds_only_the_documented_deviations(
    words: list[str | Path], tmp_path: Path, need: Need
) -> None:
    need("cppcheck")
    commands.onnxcc("compile", *words, "--target=cortex-m0", "-o", tmp_path / "m")
    options = ["--addon=misra", "--enable=style", "--std=c99", "--platform=unix32", "-D__STDC__", "--quiet"]
    findings = run("cppcheck", *options, "--template={id}", "m.c", cwd=tmp_path).split()
    rules = {
        finding.removeprefix("misra-c2012-") for finding in findings if finding.startswith("misra-c2012-")
    }
    table = re.findall(r"^\| ([\d., ]+) \|", (ROOT / "docs/misra.md").read_text(), re.M)
    assert rules and rules <= {rule for row in table for rule in row.split(", ")}
    assert not NEEDLESS_CONDITIONS & set(findings)


def test_long_names_are_cut_at_a_word(tmp_path: Path) -> None:
    name = "sequential/first_dense_layer/BiasAdd/ReadVariableOp/resource"
    model = with_weights(f'(float[4] x) => (float[4] y) {{ y = Add(x, "{name}") }}', **{name: noise(4)})
    commands.onnxcc("compile", commands.saved(model, tmp_path), "-o", tmp_path / "m")
    assert "weights_layer_biasadd_readvariableop_resource " in (tmp_path / "m.c").read_text()


def test_a_condition_is_checked_once(tmp_path: Path) -> None:
    options = [*tiny.STATE, "--dim=new<=4", "--dim=past<=8", "--dim=source=5"]
    commands.onnxcc("compile", commands.saved(tiny.merged(), tmp_path), *options, "-o", tmp_path / "m")
    checks = re.findall(r"( +if \(!.*\n.*_ERR_SHAPE;\n.*\n)(\1?)", (tmp_path / "m.c").read_text())
    assert checks and not any(repeated for _, repeated in checks)
