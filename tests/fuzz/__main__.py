"""Fuzzes one reader: python -m tests.fuzz READER SECONDS. Its corpus stays in the build folder."""

import argparse
import copy
import io
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.backend.cases import backend_folders
from tests.differential.graphs import mixed_graph
from tests.differential.trials import Case
from tests.product import ONNXCC, ROOT, run
from tests.tflite import operator_models, stateful_models
from tests.tflite.builder import Model

LONGEST_SEED = 4096
ARRAYS = [
    np.arange(6).reshape(2, 3).astype(dtype, order=order)
    for dtype in ["<f4", ">f8", "<f2", "i1", "<u2", ">i8", "?", "S3", "<U2"]
    for order in ("C", "F")
]


def models() -> Iterator[bytes]:
    """Random graphs for the connections, and the backend tests for the operators."""
    for seed in range(200):
        yield Case(tuple(mixed_graph(seed))).model().SerializeToString()
    for folder in backend_folders():
        yield (folder / "model.onnx").read_bytes()


def tflite_models() -> Iterator[bytes]:
    """Each operator alone too, since the whole models are too long."""
    for make in (operator_models.MODELS | stateful_models.MODELS).values():
        model = Model()
        make(model.main)
        yield model.bytes()
        main = model.main.table
        tensors, inputs, codes, buffers = (
            main.tensors,
            main.inputs,
            model.table.operatorCodes,
            model.table.buffers,
        )
        for op in list(main.operators) if make in operator_models.MODELS.values() else []:
            used = [k for k in dict.fromkeys([*op.inputs, *op.outputs]) if k >= 0]
            main.tensors, main.operators = [copy.copy(tensors[k]) for k in used], [op]
            model.table.buffers = [buffers[0]] + [buffers[tensor.buffer] for tensor in main.tensors]
            for k, tensor in enumerate(main.tensors):
                tensor.buffer = k + 1
            main.inputs = [used.index(k) for k in inputs if k in used]
            op.inputs, op.outputs = (
                [k if k < 0 else used.index(k) for k in ks] for ks in (op.inputs, op.outputs)
            )
            main.outputs, model.table.operatorCodes, op.opcodeIndex = op.outputs, [codes[op.opcodeIndex]], 0
            yield model.bytes()


def tensors() -> Iterator[bytes]:
    for array in ARRAYS:
        if array.dtype.isnative and array.dtype.kind not in "SU":
            typed = helper.make_tensor("x", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array)
            wrapped = [numpy_helper.from_list([array, array]), numpy_helper.from_optional(array)]
            yield from (
                proto.SerializeToString() for proto in [typed, numpy_helper.from_array(array), *wrapped]
            )
    yield helper.make_tensor("x", onnx.TensorProto.STRING, [2], [b"a", b"bc"]).SerializeToString()
    yield helper.make_tensor("x", onnx.TensorProto.INT4, [3], [1, -2, 3]).SerializeToString()


def saved(*savers: Callable[..., None]) -> Iterator[bytes]:
    for save in savers:
        for array in ARRAYS:
            file = io.BytesIO()
            save(file, array)
            yield file.getvalue()


def texts(scratch: Path) -> Iterator[bytes]:
    for seed in range(100):
        arguments = Case(tuple(mixed_graph(seed))).write(scratch, sets=0)
        printed = run(ONNXCC, "compile", *arguments, "-o", scratch / "m", "--print-after=fuse")
        for dump in printed.split("# after fuse\n")[1:]:
            if "{...}" not in dump:
                yield dump[: dump.index("\n}\n") + 3].encode()


def weights_fuzzer(build: Path) -> Path:
    """This reader is generated code. Leaves the true file as weights/digits.weights."""
    stem = build / "weights/digits"
    run(
        ONNXCC,
        "compile",
        ROOT / "models/digits_f32/model.onnx",
        "-o",
        stem,
        "--weights=file",
        "--target=generic",
    )
    sanitizers = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    sources = [f"{stem}.c", Path(__file__).with_name("weights.c")]
    run("clang", *sanitizers, f"-I{stem.parent}", *sources, "-lm", "-o", stem)
    return stem


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "reader", choices=["model", "tflite", "tensor", "npy", "npz", "text", "tuning", "weights"]
    )
    parser.add_argument("seconds", type=int)
    parser.add_argument("--build", type=Path, default=ROOT / "build/fuzz", help="made with -DONNXCC_FUZZ=ON")
    args = parser.parse_args()
    corpus = args.build / "corpus" / args.reader
    program, longest = args.build / "tests/fuzz", LONGEST_SEED
    weights = b""
    if args.reader == "weights":
        program = weights_fuzzer(args.build)
        weights = program.with_suffix(".weights").read_bytes()
        longest += len(weights)
    if not corpus.exists():
        seeds = {
            "model": models(),
            "tflite": tflite_models(),
            "tensor": tensors(),
            "npy": saved(np.save),
            "npz": saved(np.savez, np.savez_compressed),
            "text": texts(args.build / "scratch"),
            "weights": iter([weights]),
            "tuning": (path.read_bytes() for path in (ROOT / "tests/tuning").glob("*.tuning")),
        }
        corpus.mkdir(parents=True)
        for k, seed in enumerate(seeds[args.reader]):
            if len(seed) <= longest:
                (corpus / f"seed{k}").write_bytes(seed)
    limits = [
        f"-max_total_time={args.seconds}",
        f"-max_len={longest}",
        "-timeout=120",
        "-rss_limit_mb=4096",
    ]
    command = [program, corpus, f"-artifact_prefix={corpus}-", *limits]
    return subprocess.run(command, env={**os.environ, "ONNXCC_READER": args.reader}).returncode


if __name__ == "__main__":
    raise SystemExit(main())
