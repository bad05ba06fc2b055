"""The instructions, RAM and flash of our own models on Cortex-M cores, which figures.txt records.

A change to the generated code that costs or saves any of them must renew that file, and so shows in review.
QEMU counts exactly, so the figures are the same on every machine that has the same C compilers.
"""

import difflib
import os
import re
from pathlib import Path

import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, report, saved
from tests.firmware.small_models import QUANTISABLE, TCN
from tests.memory.networks import Network, detector
from tests.product import CORTEX_M_TOOLS, Need, run

RECORD = Path(__file__).with_name("figures.txt")
RENEW = "./dev test tests/figures --renew"
# onnxcc alone decides the first two, whereas the C compiler has its say in the others.
PLANNED = ["arena_bytes", "weight_bytes"]
COLUMNS = [*PLANNED, "instructions", "ram_bytes", "flash_bytes"]
# Each is a model, a core and a goal.
BUILDS = [
    ("digits_f32", "cortex-m4", "speed"),
    ("digits_f32", "cortex-m4", "ram"),
    ("digits_f32", "cortex-m55", "speed"),
    ("digits_int8", "cortex-m0", "speed"),
    ("digits_int8", "cortex-m4", "speed"),
    ("digits_int8", "cortex-m4", "ram"),
    ("digits_int8", "cortex-m4", "size"),
    ("digits_int8", "cortex-m55", "speed"),
    ("detector_int8", "cortex-m4", "ram"),
    ("detector_int8", "cortex-m55", "speed"),
    ("gru_f32", "cortex-m4", "speed"),
    ("transformer_f32", "cortex-m4", "speed"),
    ("tcn_stream_f32", "cortex-m4", "speed"),
]

Row = list[str]


def toolchain() -> str:
    """The releases that the figures depend on. clang builds for the M55, and gcc for the other cores."""
    gcc = run("arm-none-eabi-gcc", "-dumpfullversion").strip()
    clang = run("clang", "-dumpversion").strip()
    macros = run("arm-none-eabi-gcc", "-E", "-dM", "-include", "newlib.h", "-xc", os.devnull)
    (newlib,) = re.findall(r'#define _NEWLIB_VERSION "(.*)"', macros)
    return f"arm-none-eabi-gcc {gcc}, newlib {newlib}, clang {clang}"


def model_and_options(name: str, folder: Path) -> list[str | Path]:
    return {
        "digits_f32": lambda: [DIGITS],
        "digits_int8": lambda: [DIGITS_INT8],
        "detector_int8": lambda: [saved(detector(Network(0, quantized=True)), folder)],
        "gru_f32": lambda: [QUANTISABLE["gru"].save(folder)],
        "transformer_f32": lambda: [QUANTISABLE["transformer"].save(folder)],
        "tcn_stream_f32": lambda: [TCN.save(folder), "--stream=x:2=1"],
    }[name]()


def measure(name: str, target: str, goal: str, folder: Path) -> Row:
    """`verify` also checks the outputs, so no figure comes from wrong code."""
    options = [f"--target={target}", f"--optimize={goal}"]
    board = report("verify", *model_and_options(name, folder), *options)["board"]
    return [name, target, goal, *(str(board[column]) for column in COLUMNS)]


def as_lines(rows: list[Row]) -> list[str]:
    return [
        f"{name:16} {target:11} {goal:6}" + "".join(f"{figure:>14}" for figure in figures)
        for name, target, goal, *figures in rows
    ]


def write_record(tools: str, rows: list[Row]) -> None:
    table = as_lines([["model", "target", "goal", *COLUMNS], *rows])
    RECORD.write_text("\n".join([f"# To renew this file: {RENEW}", tools, *table, ""]))


def read_record() -> tuple[str, list[Row]]:
    _comment, tools, _heads, *lines = RECORD.read_text().splitlines()
    return tools, [line.split() for line in lines]


def test_the_figures_are_as_recorded(tmp_path: Path, need: Need, pytestconfig: pytest.Config) -> None:
    need(*CORTEX_M_TOOLS, "clang")
    tools, rows = toolchain(), [measure(*build, tmp_path) for build in BUILDS]
    if pytestconfig.getoption("renew"):
        write_record(tools, rows)
    recorded_tools, recorded = read_record()
    advice = f"if the change is meant, run `{RENEW}` and commit {RECORD.name}"
    if tools != recorded_tools and not os.environ.get("CI"):
        width = len(BUILDS[0]) + len(PLANNED)
        assert [row[:width] for row in rows] == [row[:width] for row in recorded], advice
        pytest.skip(f"only {' and '.join(PLANNED)} were compared, since the record is of {recorded_tools}")
    assert tools == recorded_tools, advice
    assert rows == recorded, "\n".join([advice, *difflib.ndiff(as_lines(recorded), as_lines(rows))])
