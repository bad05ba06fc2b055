"""Compiling a model to C, and what can be done with the result."""

from __future__ import annotations

import contextlib
import mmap
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from onnxcc._arguments import Model, as_file, as_words
from onnxcc._build import build_library, open_library
from onnxcc._command import Error, ask
from onnxcc._files import replace_files
from onnxcc._ports import Port, ports_of
from onnxcc._saved import LIBRARY, MANIFEST, manifest, map_file

if TYPE_CHECKING:
    from onnxcc._library import Library


@dataclass(frozen=True)
class Compiled:
    """The generated source and header. `report` is what `onnxcc compile --json` prints."""

    name: str
    source: str = field(repr=False)
    header: str = field(repr=False)
    inputs: list[Port]
    outputs: list[Port]
    arena_bytes: int
    report: dict[str, Any] = field(repr=False)
    replaceable: list[Port] = field(default_factory=list)
    _weights: bytes | mmap.mmap | None = field(default=None, repr=False, compare=False)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    _libraries: dict[str | None, bytes] = field(default_factory=dict, repr=False, compare=False)  # By `cc`.

    @property
    def weights(self) -> bytes | None:
        """A copy of NAME.weights, if there is one. `save` and `load` use the mapped file itself."""
        return None if self._weights is None else self._weights[:]

    def __getstate__(self) -> dict[str, Any]:
        """A mapped file cannot be pickled, so the weights are copied."""
        return {**vars(self), "_weights": self.weights}

    def save(self, folder: str | os.PathLike[str], *, library: bool | None = None) -> None:
        """Writes NAME.c, NAME.h, NAME.weights if there is one, and the `files` of back ends.

        For `onnxcc.load` it adds NAME.onnxcc.json and the library NAME.onnxcc.so. By default that is built if
        it can be, and the target is no microcontroller. Raises FileExistsError rather than replace a file
        that onnxcc did not write.
        """
        built = self._library(None) if library else None
        if library is None and not self.report["is_board"] and not self.report["outside_functions"]:
            with contextlib.suppress(Error):
                built = next(iter(self._libraries.values()), None) or self._library(None)
        files: dict[str, bytes | mmap.mmap] = {
            **self._sources(),
            self.name + MANIFEST: manifest(self.report, built),
        }
        if built:
            files[self.name + LIBRARY] = built
        if self._weights is not None:
            files[f"{self.name}.weights"] = self._weights
        replace_files(Path(folder), files)

    def load(self, cc: str | None = None) -> Library:
        """Builds the code with `cc`, or else $CC with the target's flags, and returns a callable.

        For a target that this processor lacks, it builds the plain C fallback.
        """
        from onnxcc._library import Library

        return Library(self.report, open_library(self._library(cc)), self._weights)

    def _sources(self) -> dict[str, bytes]:
        return {f"{self.name}.c": self.source.encode(), f"{self.name}.h": self.header.encode(), **self.files}

    def _library(self, cc: str | None) -> bytes:
        """The bytes of the shared library, which is built once for each `cc`."""
        if cc not in self._libraries:
            with tempfile.TemporaryDirectory() as folder:
                replace_files(Path(folder), self._sources())
                self._libraries[cc] = build_library(
                    Path(folder, f"{self.name}.c"), self.report["c_flags"], cc
                )
        return self._libraries[cc]


def compile(
    model: Model,
    *,
    name: str | None = None,
    target: str = "host",
    optimize: Literal["speed", "size", "ram"] = "speed",
    dims: Mapping[str, int] | None = None,
    bounds: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] = (),
    states: Mapping[str, str] | None = None,
    replaceable: Sequence[str] = (),
    options: Sequence[str] = (),
) -> Compiled:
    """Compiles a file, its bytes or a ModelProto. `options` takes any further words of `onnxcc compile`."""
    words = [f"--target={target}", f"--optimize={optimize}", *as_words(options, "options")]
    words += [f"--dim={symbol}={size}" for symbol, size in (dims or {}).items()]
    words += [f"--dim={symbol}<={size}" for symbol, size in (bounds or {}).items()]
    words += [f"--shape={tensor}={'x'.join(map(str, shape))}" for tensor, shape in (shapes or {}).items()]
    words += [f"--outputs={tensor}" for tensor in as_words(outputs, "outputs")]
    words += [f"--state={before}={after}" for before, after in (states or {}).items()]
    words += [f"--replaceable={weight}" for weight in as_words(replaceable, "replaceable")]
    if "--package" in words:
        raise ValueError("--package writes a folder, so it is an option of the command alone")
    with tempfile.TemporaryDirectory() as folder:
        path = as_file(model, folder)
        name = name or path.stem
        report = ask("compile", path, [*words, "-o", Path(folder, "out", f"{name}.c")])
        mapped = Path(folder, "out", f"{name}.weights")
        weights = map_file(mapped) if mapped.exists() else None
        files = {file.name: file.read_bytes() for file in sorted(mapped.parent.iterdir()) if file != mapped}
    source, header = (files.pop(f"{name}.{ending}").decode() for ending in "ch")
    return Compiled(
        name=name,
        source=source,
        header=header,
        inputs=ports_of(report, "inputs"),
        outputs=ports_of(report, "outputs"),
        arena_bytes=report["arena_bytes"],
        report=report,
        replaceable=ports_of(report, "replaceable"),
        _weights=weights,
        files=files,
    )
