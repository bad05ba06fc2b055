"""The packaging tests reuse the compiler that is already built, since building it takes minutes."""

import shutil
from pathlib import Path

import pytest

from tests.product import ONNXCC, ROOT, run


@pytest.fixture(scope="session")
def build_tree() -> Path:
    if not (ONNXCC.parent / "CMakeCache.txt").exists():
        pytest.skip("$ONNXCC is not in a build tree")
    return ONNXCC.parent


@pytest.fixture(scope="session")
def repository(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A git repository of the sources as they are now."""
    folder = tmp_path_factory.mktemp("repository") / "onnxcc"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "build-*", "__pycache__"))
    git = ["git", "-C", str(folder), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Sources")
    return folder
