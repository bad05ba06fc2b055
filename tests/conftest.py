import os
import shutil

import pytest

from tests.product import ONNXCC, Need

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ONNXCC"] = str(ONNXCC)  # For the Python package.
# Every core runs a test, so a thread that spins while it waits takes the time of another test.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="run every combination, not a sample")
    parser.addoption("--renew", action="store_true", help="write tests/figures/figures.txt anew")
    parser.addoption("--require-tools", action="store_true", help="fail, not skip, where a tool is missing")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "full: run only with --full")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Leaves out the tests marked `full`. A skip would say that something is missing."""
    if not config.getoption("full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture
def need(pytestconfig: pytest.Config) -> Need:
    """Ends the test unless the programs are installed."""

    def check(*programs: str) -> None:
        missing = [program for program in programs if not shutil.which(program)]
        if missing and pytestconfig.getoption("require_tools"):
            pytest.fail(f"not installed: {', '.join(missing)}")
        if missing:
            pytest.skip(f"not installed: {', '.join(missing)}")

    return check
