import pytest

from tests.product import ONNXCC


@pytest.fixture(autouse=True)
def built_compiler(monkeypatch: pytest.MonkeyPatch) -> None:
    """For the Python package, through which these tests call the generated code."""
    monkeypatch.setenv("ONNXCC", str(ONNXCC))
