"""The backend tests that come with the onnx package."""

import math
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

import onnx
import pytest

from tests.backend.cases import NODE_TESTS, backend_folders
from tests.cli.commands import verdict
from tests.product import Failed, Need, declared_inputs, one_in
from tests.wild import bound_inputs, check_wild_values

FOLDERS = backend_folders()
LINES = Path(__file__).with_name("known_failures.txt").read_text().splitlines()
KNOWN_FAILURES = dict(line.split(": ", 1) for line in LINES if line and not line.startswith("#"))

# An input that decides a shape is a list of sizes, axes or pads. Anything larger carries data.
MOST_BOUND_ELEMENTS = 16


def marks(name: str) -> list[pytest.MarkDecorator]:
    return [
        pytest.mark.xfail(reason=reason, raises=Failed, strict=True)
        for pattern, reason in KNOWN_FAILURES.items()
        if fnmatchcase(name, pattern)
    ]


@pytest.mark.parametrize("folder", [pytest.param(f, id=f.name, marks=marks(f.name)) for f in FOLDERS])
def test_backend(folder: Path, pytestconfig: pytest.Config) -> None:
    # An optimising compiler and the intrinsics cost many times more than all else in one of these tests.
    thorough = pytestconfig.getoption("full") or one_in(24, folder.name) or not shutil.which("tcc")
    found = verdict(folder, *(["--cc", "cc -O1"] if thorough else ["--target=generic", "--cc=tcc"]))
    for name in bound_inputs(found):
        position = [value.name for value in declared_inputs(folder)].index(name)
        dims = onnx.load_tensor(folder / f"test_data_set_0/input_{position}.pb").dims
        if math.prod(dims) > MOST_BOUND_ELEMENTS:
            raise Failed(f"input '{name}' carries data, but was bound as a constant")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Models of the same operators and types differ too little to be worth a sanitized build each."""
    if "distinct" not in metafunc.fixturenames:
        return
    kinds = {}
    for folder in FOLDERS:
        if marks(folder.name) or "expanded" in folder.name:
            continue
        graph = onnx.load(folder / "model.onnx").graph
        types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
        modes = [attribute.s for node in graph.node for attribute in node.attribute if attribute.s]
        kinds[(*(node.op_type for node in graph.node), *types, *modes)] = folder
    chosen = [f for f in kinds.values() if metafunc.config.getoption("full") or one_in(25, f.name)]
    metafunc.parametrize("distinct", chosen, ids=lambda folder: folder.name)


def test_wild_values(distinct: Path, need: Need) -> None:
    need("gcc", "tcc")
    check_wild_values(distinct)


def test_the_suite_is_complete() -> None:
    assert len(FOLDERS) >= 2251


def test_each_known_failure_names_a_test() -> None:
    unused = [pattern for pattern in KNOWN_FAILURES if not any(fnmatchcase(f.name, pattern) for f in FOLDERS)]
    assert unused == []


def test_a_bound_input_is_reported() -> None:
    """The limit on bound inputs depends on this note."""
    assert bound_inputs(verdict(NODE_TESTS / "test_constantofshape_float_ones")) == ["x"]
