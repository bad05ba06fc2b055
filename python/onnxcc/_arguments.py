"""The arguments that `compile` and `run` share."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeAlias


class _Message(Protocol):
    """An `onnx.ModelProto`, described here so that `onnx` need not be imported."""

    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = str | os.PathLike[str] | bytes | _Message


def as_file(model: Model, folder: str) -> Path:
    """The path of the model, which is written into `folder` unless it is a file already."""
    if isinstance(model, str | os.PathLike):
        return Path(model)
    path = Path(folder, "model.onnx")
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def as_words(value: Sequence[str], what: str) -> Sequence[str]:
    """Refuses a single string, which would pass for a sequence of its letters."""
    if isinstance(value, str):
        raise TypeError(f"{what} takes a list of strings, not one string")
    return value
