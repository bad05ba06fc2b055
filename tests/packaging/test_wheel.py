"""The wheel, installed from a git URL outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.commands import DIGITS
from tests.product import ONNXCC, ROOT, run


@pytest.fixture(scope="module")
def site(repository: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", f"--target={folder}"]
    run(*pip, f"--config-settings=cmake.define.ONNXCC_EXECUTABLE={ONNXCC}", f"git+{repository.as_uri()}")
    return folder


def with_wheel(site: Path, *command: str | Path, cwd: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "ONNXCC"}
    done = subprocess.run(command, cwd=cwd, env=environment | {"PYTHONPATH": str(site)}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_the_command_uses_the_libraries_that_it_carries(site: Path, tmp_path: Path) -> None:
    assert json.loads(with_wheel(site, site / "bin/onnxcc", "verify", DIGITS, "--json", cwd=tmp_path))["ok"]
    loaded = run("ldd", site / "onnxcc/native/bin/onnxcc").splitlines()
    ours = [line for line in loaded if any(name in line for name in ("libprotobuf", "libabsl"))]
    assert ours and all(str(site) in line for line in ours)
    assert (site / "onnxcc/py.typed").exists()


def test_scikit_learn_example(site: Path, tmp_path: Path) -> None:
    assert "on 150 of 150" in with_wheel(
        site, sys.executable, ROOT / "examples/sklearn/iris_to_c.py", cwd=tmp_path
    )
    assert "iris_run" in (tmp_path / "iris.h").read_text()
