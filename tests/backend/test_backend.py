"""The backend tests that come with the onnx package."""

import math
import re
from fnmatch import fnmatchcase
from pathlib import Path

import onnx
import pytest

from tests.product import Failed, declared_inputs, model_folders, one_in, verify

DATA = Path(onnx.__file__).parent / "backend/test/data"
FOLDERS = [folder for suite in sorted(DATA.iterdir()) for folder in model_folders(suite)]
LINES = Path(__file__).with_name("known_failures.txt").read_text().splitlines()
KNOWN_FAILURES = dict(line.split(": ", 1) for line in LINES if line and not line.startswith("#"))

# An input that decides a shape is a list of sizes, axes or pads. Anything larger carries data.
MOST_BOUND_ELEMENTS = 16
BOUND_INPUT = re.compile(r"input '(.*)' decides a shape")


def marks(name: str) -> list[pytest.MarkDecorator]:
    return [
        pytest.mark.xfail(reason=reason, raises=Failed, strict=True)
        for pattern, reason in KNOWN_FAILURES.items()
        if fnmatchcase(name, pattern)
    ]


@pytest.mark.parametrize("folder", [pytest.param(f, id=f.name, marks=marks(f.name)) for f in FOLDERS])
def test_backend(folder: Path, pytestconfig: pytest.Config) -> None:
    # Including the intrinsics costs more than all else in one of these tests.
    target = "host" if pytestconfig.getoption("full") or one_in(6, folder.name) else "generic"
    report = verify(folder, "--target", target, "--cc", "cc -O1")
    for name in BOUND_INPUT.findall(report):
        position = [value.name for value in declared_inputs(folder)].index(name)
        dims = onnx.load_tensor(folder / f"test_data_set_0/input_{position}.pb").dims
        if math.prod(dims) > MOST_BOUND_ELEMENTS:
            raise Failed(f"input '{name}' carries data, but was bound as a constant")


def test_the_suite_is_complete() -> None:
    assert len(FOLDERS) >= 1905


def test_each_known_failure_names_a_test() -> None:
    unused = [pattern for pattern in KNOWN_FAILURES if not any(fnmatchcase(f.name, pattern) for f in FOLDERS)]
    assert unused == []


def test_a_bound_input_is_reported() -> None:
    """The limit on bound inputs depends on this note."""
    assert BOUND_INPUT.findall(verify(DATA / "node/test_constantofshape_float_ones")) == ["x"]
