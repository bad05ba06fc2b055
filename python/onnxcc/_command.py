"""Calling the compiler, which is a program of its own."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# These are among the exit statuses of the command. The package gives them to its own failures too.
INVALID = 3
UNSUPPORTED = 4
TOOL_FAILED = 6


class Error(Exception):
    """A failure of the compiler or of the generated code. `status` is the command's exit status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def executable() -> Path:
    """The compiler that this package calls: $ONNXCC, or else its own."""
    return Path(os.environ.get("ONNXCC") or Path(__file__).parent / "native/bin/onnxcc")


def call(words: Sequence[object]) -> str:
    """Runs a program and returns what it printed. Its failure becomes an Error."""
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Error(done.stderr.strip().removeprefix("error: "), done.returncode)
    return done.stdout


def ask(command: str, model: Path, options: Sequence[object]) -> Any:
    """Runs a command of the compiler and returns its JSON report."""
    return json.loads(call([executable(), command, "--json", *options, "--", model]))
