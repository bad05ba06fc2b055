"""Compiles a BERT encoder once, for any length up to a bound, and compares it with ONNX Runtime.

python -m tests.golden.sentence_encoder MODEL.onnx
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tests.operators.oracle import Feed, write_case
from tests.product import ONNXCC

BOUND = 128
LENGTHS = [3, 37, BOUND]
VOCABULARY = 30522


def sentence(length: int) -> Feed:
    """Random tokens, of which the last quarter is padding."""
    return {
        "input_ids": np.random.default_rng(length).integers(0, VOCABULARY, (1, length)),
        "attention_mask": (np.arange(length) < length - length // 4).astype(np.int64)[None],
        "token_type_ids": (np.arange(length) > length // 2).astype(np.int64)[None],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="onnx/model.onnx of Xenova/all-MiniLM-L6-v2")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "case")
        write_case(folder, onnx.load(args.model), [sentence(length) for length in LENGTHS])
        sizes = ["--dim=batch_size=1", f"--dim=sequence_length<={BOUND}"]
        return subprocess.run([ONNXCC, "verify", folder / "model.onnx", *sizes, *options]).returncode


if __name__ == "__main__":
    sys.exit(main())
