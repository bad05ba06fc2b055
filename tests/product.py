"""Where onnxcc and the models are, and how the end-to-end tests start a program."""

import hashlib
import os
import re
import shlex
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import pytest

ROOT = Path(__file__).resolve().parent.parent
ONNXCC = Path(os.environ.get("ONNXCC", ROOT / "build/onnxcc"))
# Optional: further models in its folders models/ and cases/, laid out like our own.
CORPUS = Path(os.environ.get("ONNXCC_CORPUS", ROOT.parent / "shared"))
STRICT_C99 = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
BOUND_INPUT = re.compile(r"input '(.*)' decides a shape")  # A note of `verify`.
# Unoptimised and with nothing inlined, a sanitized build is several times quicker.
SANITIZED = "gcc -O0 -Dalways_inline=unused -fsanitize=address,undefined,float-cast-overflow"
SANITIZED += " -fno-sanitize-recover=all"
CORTEX_M_TOOLS = ("arm-none-eabi-gcc", "qemu-system-arm")

# Two of the examples' models: a pipeline with a column of strings, and a tone detector with state.
TABLE = ROOT / "examples/table/model.onnx"
TONE = ROOT / "examples/streaming/model.onnx"
TONE_DATA = TONE.with_name("golden.npz")
TONE_STATES = ["--state", "history=next_history", "--state", "level=next_level"]

Need = Callable[..., None]  # The type of the fixture `need`.


def model_folders(parent: Path) -> list[Path]:
    return sorted(path.parent for path in parent.glob("*/model.onnx"))


OWN_MODELS = model_folders(ROOT / "models")
CORPUS_MODELS = model_folders(CORPUS / "models")
CORPUS_CASES = model_folders(CORPUS / "cases")


def in_corpus(name: str) -> Path:
    """Skips the test if the corpus lacks this model."""
    path = CORPUS / "models" / name / "model.onnx"
    if not path.exists():
        pytest.skip(f"the corpus has no {name}")
    return path


class Failed(AssertionError):
    """A program ended with another status than the expected one."""


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Returns what the program printed, on both streams."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", timeout=900
    )
    if done.returncode != 0:
        raise Failed(f"{shlex.join(words)}\nended with status {done.returncode}:\n{done.stdout[-4000:]}")
    return done.stdout


def verify(folder: Path, *options: str) -> str:
    return run(ONNXCC, "verify", folder / "model.onnx", "--data", folder, *options)


def tensors(folder: Path, kind: str) -> list[onnx.TensorProto]:
    """The inputs or the outputs of the first data set."""
    data = folder / "test_data_set_0"
    return [onnx.load_tensor(data / f"{kind}_{k}.pb") for k in range(len(list(data.glob(f"{kind}_*.pb"))))]


def declared_inputs(folder: Path) -> list[onnx.ValueInfoProto]:
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in constants]


def compile_model(folder: Path, stem: Path, *options: str) -> Path:
    """Compiles for the shapes of the first data set, and returns the C file."""
    for value, tensor in zip(declared_inputs(folder), tensors(folder, "input"), strict=True):
        if tensor.dims:
            options += ("--shape", f"{value.name}={'x'.join(map(str, tensor.dims))}")
    run(ONNXCC, "compile", folder / "model.onnx", "-o", stem, *options)
    return stem.with_suffix(".c")


def build_program(folder: Path, main: str, *flags: str, cc: str = "cc") -> Path:
    """Builds the C text `main`, which sees all of the generated source net.c in `folder`."""
    (folder / "main.c").write_text(f'#include <stdio.h>\n#include "net.c"\n{main}\n')
    run(*cc.split(), *STRICT_C99, *flags, folder / "main.c", "-lm", "-o", folder / "main")
    return folder / "main"


def quickly_loaded(compiled: Any) -> Any:
    """The Python package's `load()` at -O1, which builds sooner. The golden tests cover -O2."""
    return compiled.load(f"cc -O1 {compiled.report['c_flags']}")


def code_of(source: Path) -> str:
    """The generated source without its opening, which records the model and the options."""
    return source.read_text().split("#endif", 1)[1]


def pick(count: int, folders: list[Path], key: str) -> list[Path]:
    """A sample of `count` folders, which is the same in every run and differs from key to key."""
    shuffled = sorted(folders, key=lambda folder: hashlib.sha256(f"{key} {folder.name}".encode()).digest())
    return shuffled[:count]


def one_in(count: int, key: str) -> bool:
    """A sample that is the same in every run, whatever else is added or removed."""
    return zlib.crc32(key.encode()) % count == 0
