"""What the tests of the options that change the generated functions share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.operators.oracle import Array
from tests.product import CORPUS, ROOT, STRICT_C99, run

TONE = ROOT / "examples/streaming/model.onnx"
TONE_DATA = TONE.with_name("golden.npz")
TONE_STATES = ["--state", "history=next_history", "--state", "level=next_level"]
SANITIZED = "cc -O0 -fsanitize=address,undefined"


def noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def runtime(model: Path | onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model if isinstance(model, Path) else model.SerializeToString(), options
    )


def in_corpus(name: str) -> Path:
    path = CORPUS / "models" / name / "model.onnx"
    if not path.exists():
        pytest.skip(f"the corpus has no {name}")
    return path


def build_program(folder: Path, main: str, flags: Sequence[str] = ()) -> Path:
    """`main` follows the source net.c, which it includes."""
    (folder / "main.c").write_text(f'#include <stdio.h>\n#include "net.c"\n{main}\n')
    run("cc", *STRICT_C99, *flags, folder / "main.c", "-lm", "-o", folder / "main")
    return folder / "main"
