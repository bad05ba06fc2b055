"""A compilation that `Compiled.save` wrote, run again without onnxcc's compiler or a C compiler.

The manifest opens with `{"onnxcc": VERSION`, and holds the report of the compilation and the hash of the
library, if that was built.
"""

from __future__ import annotations

import hashlib
import json
import mmap
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxcc._build import build_library, open_library
from onnxcc._command import INVALID, Error

if TYPE_CHECKING:
    from onnxcc._library import Library

MANIFEST_VERSION = 1
# These endings follow NAME. Plain .json and .so would clash with files that users keep beside a model.
MANIFEST, LIBRARY = ".onnxcc.json", ".onnxcc.so"


def manifest(report: Mapping[str, Any], library: bytes | None) -> bytes:
    # None of these is needed to run, and "model" is a path on the machine that compiled.
    kept = {key: value for key, value in report.items() if key not in ("model", "kernels", "buffers")}
    digest = library and hashlib.sha256(library).hexdigest()
    return json.dumps({"onnxcc": MANIFEST_VERSION, "library_sha256": digest, "report": kept}).encode()


def map_file(path: Path) -> mmap.mmap:
    """Maps a file into memory. The mapping stays valid after the file is deleted."""
    with path.open("rb") as file:
        # All pages are mapped at once, so that the first call does not wait for a fault on each.
        return mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)


def load(path: str | os.PathLike[str], cc: str | None = None) -> Library:
    """The function of a saved compilation. `path` is DIR/NAME, or a DIR that holds only one.

    Without a saved library, or with `cc`, it builds the saved source.
    """
    from onnxcc._library import Library

    stem = Path(path)
    if stem.is_dir() and not Path(f"{stem}{MANIFEST}").exists():
        found = list(stem.glob(f"*{MANIFEST}"))
        if len(found) != 1:
            raise Error(f"{stem} holds {len(found)} saved compilations: name one as DIR/NAME", INVALID)
        stem = Path(str(found[0]).removesuffix(MANIFEST))
    try:
        saved = json.loads(Path(f"{stem}{MANIFEST}").read_bytes())
        if (version := saved["onnxcc"]) != MANIFEST_VERSION:
            raise Error(f"{stem}{MANIFEST} has version {version}, which needs a newer onnxcc", INVALID)
        digest, report = saved["library_sha256"], saved["report"]
    except (ValueError, KeyError, TypeError):
        raise Error(f"{stem}{MANIFEST} is damaged, or was not written by save()", INVALID) from None

    if digest and not cc:
        library = Path(f"{stem}{LIBRARY}").read_bytes()
        if hashlib.sha256(library).hexdigest() != digest:
            raise Error(f"{stem}{LIBRARY} is not the library that was saved with {stem}{MANIFEST}", INVALID)
    else:
        library = build_library(Path(f"{stem}.c"), report["c_flags"], cc)
    weights = map_file(Path(f"{stem}.weights")) if report["weights_file_bytes"] else None
    return Library(report, open_library(library), weights)
