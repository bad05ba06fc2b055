"""The options that show and skip passes."""

import re
from pathlib import Path

from tests.cli.commands import DIGITS, onnxcc, report
from tests.product import ROOT

PASSES = re.findall(
    r"`(\w+)`", "".join(re.findall(r"^\| (`.*`) \| \d \|", (ROOT / "docs/passes.md").read_text(), re.M))
)


def test_the_manual_lists_the_passes() -> None:
    refusal = onnxcc("compile", DIGITS, "--disable-pass", "none", status=2).stderr
    assert sorted(PASSES) == sorted(re.findall(r"\w+", refusal.split("choose from")[1].splitlines()[0]))


def test_each_pass_is_printed_and_timed(tmp_path: Path) -> None:
    options = ["--time-passes", *(f"--print-after={name}" for name in ["import", *PASSES])]
    log = onnxcc("compile", DIGITS, "-o", tmp_path / "m", *options).stderr
    assert set(re.findall(r"^# after (\w+)$", log, re.M)) == {"import", *PASSES}
    assert set(re.findall(r"^(\w+) +[\d.]+ ms$", log, re.M)) >= set(PASSES)


def test_levels_and_disabled_passes_take_effect() -> None:
    def kernels(*options: str) -> int:
        return len(report("inspect", DIGITS, *options)["kernels"])

    assert kernels() < kernels("--disable-pass=fuse")
    assert kernels("-O1") < kernels("-O0")
