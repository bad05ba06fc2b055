import os
import shutil

import pytest

from tests.product import ONNXCC, Need

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ONNXCC"] = str(ONNXCC)  # For the Python package.


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="run every combination, not a sample")
    parser.addoption("--require-tools", action="store_true", help="fail, not skip, where a tool is missing")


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
