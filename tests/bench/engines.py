"""The contestants. Each makes of a model a function that runs it a number of times, on one thread."""

import ctypes
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

# These two runtimes would report their use as they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import ncnn
import numpy as np
import onnx
import onnxruntime as ort
import openvino as ov
from numpy.typing import NDArray

from tests.product import compile_model, declared_inputs, run, tensors, verify

Repeat = Callable[[int], None]
Feed = dict[str, NDArray[Any]]

C_COMPILER = "cc -O2 -march=native"
CACHE_LINE = 64


def repeated(call: Callable[[], object]) -> Repeat:
    def repeat(times: int) -> None:
        for _ in range(times):
            call()

    return repeat


def onnx_runtime(model: Path, feed: Feed) -> Repeat:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for name in feed:
        binding.bind_cpu_input(name, feed[name])
    for output in session.get_outputs():
        binding.bind_output(output.name, "cpu")
    return repeated(lambda: session.run_with_iobinding(binding))


def openvino(model: Path, feed: Feed) -> Repeat:
    core = ov.Core()
    network = core.read_model(model)
    network.reshape({name: ov.PartialShape(list(array.shape)) for name, array in feed.items()})
    # Left alone, it computes in bfloat16 where the processor can.
    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    for name, array in feed.items():
        request.get_tensor(name).data[...] = array
    return repeated(lambda: request.infer(share_outputs=True))


def converted_for_ncnn(model: Path, feed: Feed, work: Path) -> Callable[[], list[Any]]:
    """ncnn reads its own format, which the program pnnx writes. Everything stays in float32."""
    shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in feed.values())
    pnnx = str(distribution("pnnx").locate_file("pnnx/pnnx"))
    run(pnnx, shutil.copy(model, work / "m.onnx"), f"inputshape={shapes}", "fp16=0", cwd=work)
    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    if net.load_param(str(work / "m.ncnn.param")) or net.load_model(str(work / "m.ncnn.bin")):
        raise RuntimeError("it does not load what pnnx wrote")
    outputs = range(len(net.output_names()))

    def infer() -> list[Any]:
        with net.create_extractor() as extractor:
            for k, matrix in enumerate(inputs):
                extractor.input(f"in{k}", matrix)
            return [extractor.extract(f"out{k}")[1] for k in outputs]

    # Its tensors have no batch axis.
    inputs = [ncnn.Mat(x[0] if x.ndim > 1 and len(x) == 1 else x).clone() for x in feed.values()]
    return infer


def check_ncnn(model: Path, feed: Feed, expected: list[NDArray[Any]]) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # A refusal takes one line of the report.
    with tempfile.TemporaryDirectory() as work:
        for got, want in zip(converted_for_ncnn(model, feed, Path(work))(), expected, strict=True):
            if not np.abs(np.array(got).ravel() - want.ravel()).max() <= 1e-3 * np.abs(want).max():
                sys.exit(1)


def ncnn_runtime(model: Path, feed: Feed) -> Repeat:
    """A model that pnnx converts in part can be wrong or crash, so another process tries it first."""
    expected = ort.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feed)
    trial = multiprocessing.get_context("spawn").Process(target=check_ncnn, args=(model, feed, expected))
    trial.start()
    trial.join()
    if trial.exitcode != 0:
        raise RuntimeError("the converted model does not give the outputs")
    with tempfile.TemporaryDirectory() as work:
        return repeated(converted_for_ncnn(model, feed, Path(work)))


@dataclass(frozen=True)
class Runtime:
    name: str
    version: str
    load: Callable[[Path, Feed], Repeat]


RUNTIMES = [
    Runtime("ONNX Runtime", ort.__version__, onnx_runtime),
    Runtime("OpenVINO", ov.__version__.split("-")[0], openvino),
    Runtime("ncnn", distribution("ncnn").version, ncnn_runtime),
]


def feed_of(folder: Path) -> Feed:
    arrays = [onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors(folder, "input")]
    return {value.name: array for value, array in zip(declared_inputs(folder), arrays, strict=True)}


def generated_c(folder: Path, work: Path) -> Repeat:
    """Checks the outputs first. The buffers are static, and the loop is in C."""
    verify(folder, "--cc", C_COMPILER)
    source = compile_model(folder, work / "net")
    inputs = [array.tobytes() for array in feed_of(folder).values()]
    header = source.with_suffix(".h").read_text()
    largest = max(map(int, re.findall(r"#define NET_OUTPUT\d+_BYTES (\d+)", header)))
    # An output whose size depends on the data is followed by one more parameter, for its shape.
    count = re.findall(r"^int net_run\(([^)]*)\)", header, re.MULTILINE)[0].count(",") - len(inputs)
    sizes = [*map(len, inputs), *[max(largest, CACHE_LINE)] * count, "NET_ARENA_BYTES"]
    arguments = ", ".join(f"(void *)buffer{k}" for k in [len(sizes) - 1, *range(len(sizes) - 1)])
    lines = ['#include "net.h"']
    lines += [f"_Alignas({CACHE_LINE}) char buffer{k}[{size} + 1];" for k, size in enumerate(sizes)]
    lines += [f"int repeat(int n) {{ while (n--) if (net_run({arguments})) return 1; return 0; }}"]
    (work / "repeat.c").write_text("\n".join(lines) + "\n")
    run(*C_COMPILER.split(), "-fPIC", "-shared", source, work / "repeat.c", "-lm", "-o", work / "net.so")
    library = ctypes.CDLL(str(work / "net.so"))
    for k, data in enumerate(inputs):
        (ctypes.c_char * len(data)).in_dll(library, f"buffer{k}").raw = data

    def repeat(times: int) -> None:
        if library.repeat(times) != 0:
            raise RuntimeError(f"{folder.name}: net_run returned an error")

    return repeat


def empty_call(runtime: Runtime, work: Path) -> Repeat:
    """What a runtime and its Python binding cost with next to nothing to compute."""
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "empty", [x], [y])
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
    onnx.save(model, work / "empty.onnx")
    return runtime.load(work / "empty.onnx", {"x": np.zeros(1, np.float32)})
