"""onnxcc tune and compile --tuning. Only instructions are compared, since they do not vary."""

from pathlib import Path

import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, onnxcc, report
from tests.product import CORTEX_M_TOOLS, Need, code_of

# Written by the first release, and then given other schedules than the cost model's. Never change it.
VERSION_1 = Path(__file__).with_name("digits-v1.tuning")
M4_VERSION_1 = Path(__file__).with_name("digits-m4-v1.tuning")  # As a release wrote it. Never change it.
GENERIC = ["--target", "generic"]


def schedules(*options: str | Path) -> list[str]:
    return [kernel["schedule"] for kernel in report("inspect", DIGITS, *options)["kernels"]]


def entries(file: Path) -> list[list[str]]:
    return [line.split(" | ") for line in file.read_text().splitlines()[2:-1]]


def test_tuning_keeps_to_the_least_ram(tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    model = [str(DIGITS_INT8), "--target", "cortex-m4"]
    budget = f"--max-ram={report('inspect', *model, '--optimize=ram')['arena_bytes']}"
    onnxcc("tune", *model, budget, "-o", tmp_path / "t", "--candidates", "2")
    onnxcc("compile", *model, budget, "--tuning", tmp_path / "t", "-o", tmp_path / "m")


def test_counts_instructions(tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    model = [str(DIGITS_INT8), "--target", "cortex-m4"]
    tuned = report("tune", *model, "-o", tmp_path / "t", "--candidates", "3")
    assert tuned["unit"] == "cycles"
    assert tuned["tuned"] <= tuned["untuned"]
    verdict = report("verify", *model, "--tuning", tmp_path / "t")
    assert report("bench", *model, "--tuning", tmp_path / "t")["cycles"] == tuned["tuned"]
    assert tuned["notes"] == verdict["notes"] == []


def test_counts_instructions_where_cycles_are_unknown(tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    model = [str(DIGITS_INT8), "--target", "cortex-m7"]
    tuned = report("tune", *model, "-o", tmp_path / "t", "--candidates", "2")
    assert tuned["unit"] == "instructions"
    assert report("bench", *model, "--tuning", tmp_path / "t")["instructions"] == tuned["tuned"]


def test_every_line_of_a_released_file_for_the_m4_applies(need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    verdict = report("verify", DIGITS_INT8, "--target", "cortex-m4", "--tuning", M4_VERSION_1)
    assert verdict["notes"] == []
    assert verdict["board"]["kernels"][1]["schedule"].startswith("5x1 tile, dot_i16x4")


def test_times_and_keeps_other_targets(tmp_path: Path) -> None:
    file = tmp_path / "t"
    options = ["--target", "x86-avx2", "--cc", "cc -O0 -march=native"]
    tuned = report(
        "tune", DIGITS, *options, "-o", file, "--tuning", VERSION_1, "--candidates", "2", "--seconds", "0"
    )
    assert not any("left out" in note for note in tuned["notes"])
    assert [entry for entry in entries(file) if entry[0] == "generic"] == entries(VERSION_1)
    (note,) = report("inspect", DIGITS, "--target", "x86-avx2", "--tuning", file)["notes"]
    assert "x86-avx2" in note and "generic" in note


def test_x86_shares_the_entries_of_its_widest_kernels(tmp_path: Path) -> None:
    file = tmp_path / "t"
    onnxcc(
        "tune", DIGITS, "--target", "x86", "--cc", "cc -O0", "-o", file, "--candidates", "2", "--seconds", "0"
    )
    assert {entry[0] for entry in entries(file)} == {"x86-avx512"}
    for target in ("x86", "x86-avx512"):
        assert report("inspect", DIGITS, "--target", target, "--tuning", file)["notes"] == []


def test_version_1_keeps_working() -> None:
    assert report("verify", DIGITS, *GENERIC, "--tuning", VERSION_1)["notes"] == []
    tiles = [text.split()[0] for text in schedules(*GENERIC, "--tuning", VERSION_1) if text]
    assert tiles[:3] == ["1x2", "2x1", "1x3"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rows=", "rows=99", "not on offer"),
        ("rows=", "prefetch=1 rows=", "not on offer"),
        ("over [", "over [7,", "no such kernel"),
        ("generic", "cortex-m0", "not cortex-m0"),
    ],
)
def test_entries_that_do_not_apply_change_nothing(tmp_path: Path, old: str, new: str, cause: str) -> None:
    (tmp_path / "t").write_text(VERSION_1.read_text().replace(old, new))
    found = report("compile", DIGITS, *GENERIC, "-o", tmp_path / "a/m", "--tuning", tmp_path / "t")
    assert any(cause in note for note in found["notes"])
    onnxcc("compile", DIGITS, *GENERIC, "-o", tmp_path / "b/m")
    assert code_of(tmp_path / "a/m.c") == code_of(tmp_path / "b/m.c")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not a tuning file"),
        (b"\x08\x07\xff", "not a tuning file"),
        (b"onnxcc-tuning 2\nend\n", "version 1"),
        (b"onnxcc-tuning 1\nt | k | a=1\n", "truncated"),
        (b"onnxcc-tuning 1\nt | k\nend\n", "line 2"),
        (b"onnxcc-tuning 1\nt | \x1b | a=1\nend\n", "line 2"),
        (b"onnxcc-tuning 1\nt | k | a=1 a=2\nend\n", "a=2"),
        (b"onnxcc-tuning 1\nt | k | a=1\nt | k | a=2\nend\n", "line 3 repeats"),
        (b"onnxcc-tuning 1\nend\nt | k | a=1\n", "line 3 comes after"),
    ],
)
def test_bad_files(tmp_path: Path, text: bytes, message: str) -> None:
    (tmp_path / "t").write_bytes(text)
    assert message in onnxcc("compile", DIGITS, "--tuning", "t", cwd=tmp_path, status=3).stderr


def test_wrong_usage(tmp_path: Path) -> None:
    assert "-o" in onnxcc("tune", DIGITS, status=2).stderr
    assert "nothing to tune" in onnxcc("tune", DIGITS, "-O1", "-o", tmp_path / "t", status=2).stderr
    onnxcc("inspect", DIGITS, "--tuning", tmp_path / "gone", status=3)
