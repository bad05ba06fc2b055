"""Fuzzes one reader: python -m tests.fuzz READER SECONDS. Its corpus stays in the build folder."""

import argparse
import copy
import io
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.backend.cases import backend_folders
from tests.differential.cases import Case
from tests.differential.families import FAMILIES
from tests.product import ONNXCC, ROOT, run
from tests.tflite import operator_models, stateful_models
from tests.tflite.builder import Model

LONGEST_SEED = 4096
ARRAYS = [
    np.arange(6).reshape(2, 3).astype(dtype, order=order)
    for dtype in ["<f4", ">f8", "<f2", "i1", "<u2", ">i8", "?", "S3", "<U2"]
    for order in ("C", "F")
]
# The models for which a file is read as data: with named columns, with one input, and with a dictionary.
SIGNATURES = [
    """(float[N,1] age, string[N,1] city, int64[N,1] kids) => (float[N,1] y, string[N,1] c, int64[N,1] k) {
        y = Identity(age) c = Identity(city) k = Identity(kids) }""",
    "(float[N,3] x) => (float[N,3] y) { y = Identity(x) }",
    "(int8[1,3] x) => (int8[1,3] y) { y = Identity(x) }",
    "(string[3] x) => (string[3] y) { y = Identity(x) }",
    """(map(string, float) x) => (float[1,2] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["age", "city=Oslo"]>(x) }""",
]
TABLES = [
    'age,city,kids,label\n1.5,"São, ""SP""",2,yes\n,Oslo,0,no\n',
    "\ufeffage;city;kids;y\r\n1,5;São, SP;2;1,5\r\n#N/A;Oslo;0;\r\n",
    'sep=,\n"kids","AGE"," City "\n"2","1,5","a\nb"\n\n,,\n"0","NA","Oslo"',
    "Customers,,,\n,,,\n,age,city,kids\n7,1.5,Oslo,2.0\n3,,Oslo,False\n",
    "age\tcity\n1.5\tOslo\nnan\t\n",
    "1.5,2,3\n,5,6e0\n",
    ",0,1,2\n9,1,2,3\n4,-128,5,6\n",
    "Log;;;\nid;u;v;w\n1;1,5;2;3\n2;;5;6\n",
    "x_2,x_0,label,x_1,y[0],y[1],y[2]\n3,1.5,0,2,1.5,2,3\n",
    '"1,234",5,"12,000"\n',
]


def random_case(family: str, seed: int) -> Case:
    return Case(tuple(FAMILIES[family].draw(seed)))


def models() -> Iterator[bytes]:
    """Random graphs for the connections, and the backend tests for the operators."""
    for name, family in FAMILIES.items():
        for seed in range(10 * family.share):
            yield random_case(name, seed).model().SerializeToString()
    for folder in backend_folders():
        yield (folder / "model.onnx").read_bytes()


def external_models() -> Iterator[bytes]:
    for seed in range(100):
        model = random_case("mixed", seed).model()
        for k, tensor in enumerate(model.graph.initializer):
            if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.raw_data) <= 2048:
                onnx.external_data_helper.set_external_data(
                    tensor, "tensors.bin", 64 * k, len(tensor.raw_data)
                )
                tensor.ClearField("raw_data")
        if any(tensor.external_data for tensor in model.graph.initializer):
            yield model.SerializeToString()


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


def texts() -> Iterator[bytes]:
    for seed in range(100):
        case = random_case("mixed", seed)
        with tempfile.TemporaryDirectory() as scratch:
            model = case.write(Path(scratch))
            printed = run(
                ONNXCC, "compile", model, *case.options(), "-o", f"{scratch}/m", "--print-after=fuse"
            )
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


def write_signatures(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for k, graph in enumerate(SIGNATURES):
        text = f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> g {graph}'
        onnx.save(onnx.parser.parse_model(text), folder / f"{k}.onnx")
    return folder


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    "model": models,
    "external": external_models,
    "tflite": tflite_models,
    "tensor": tensors,
    "npy": lambda: saved(np.save),
    "npz": lambda: saved(np.savez, np.savez_compressed),
    "samples": lambda: saved(np.save),
    "csv": lambda: map(str.encode, TABLES),
    "text": texts,
    "tuning": lambda: map(Path.read_bytes, (ROOT / "tests/tuning").glob("*.tuning")),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=[*SEEDS, "weights"])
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
        seeds = [weights] if weights else list(SEEDS[args.reader]())
        corpus.mkdir(parents=True)
        for k, seed in enumerate(seeds):
            if len(seed) <= longest:
                (corpus / f"seed{k}").write_bytes(seed)
    limits = [
        f"-max_total_time={args.seconds}",
        f"-max_len={longest}",
        "-timeout=120",
        "-rss_limit_mb=4096",
    ]
    command = [program, corpus, f"-artifact_prefix={corpus}-", *limits]
    variables = {
        "ONNXCC_READER": args.reader,
        "ONNXCC_MODELS": str(write_signatures(args.build / "signatures")),
    }
    return subprocess.run(command, env=os.environ | variables).returncode


if __name__ == "__main__":
    raise SystemExit(main())
