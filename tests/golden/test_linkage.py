"""What the object file of a generated source defines and needs."""

from pathlib import Path

import pytest

from tests.product import OWN_MODELS, compile_model, run

LIBRARY = {"memcpy", "memmove", "memset"}


@pytest.mark.parametrize("options", [[], ["--optimize=ram", "--io=arena"], ["--weights=file"]], ids=str)
@pytest.mark.parametrize("model", OWN_MODELS, ids=lambda folder: folder.name)
def test_only_prefixed_functions_and_no_mutable_global(
    model: Path, options: list[str], tmp_path: Path
) -> None:
    source = compile_model(model, tmp_path / "net", "--target=generic", *options)
    run("cc", "-O1", "-fno-stack-protector", "-c", source, "-o", tmp_path / "net.o")
    kinds = dict(line.split()[:2] for line in run("nm", "--portability", tmp_path / "net.o").splitlines())
    assert kinds["net_run"] == "T"
    assert {name for name, kind in kinds.items() if kind == "U"} <= LIBRARY
    assert all(name.startswith("net_") for name, kind in kinds.items() if kind == "T")
    assert set(kinds.values()) <= set("TtrU")  # Code, private constants and the library.
