"""How processor time and memory grow with the size of a model: python -m tests.bench.growth"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.product import ONNXCC

MOST_GROWTH = 15  # For a model ten times as large.
WIDTH = 16


def model_of(nodes: list[onnx.NodeProto], weights: dict[str, list[int]], width: int) -> onnx.ModelProto:
    generator = np.random.default_rng(0)
    graph = helper.make_graph(
        nodes,
        "growth",
        [helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [1, width])],
        [onnx.ValueInfoProto(name=nodes[-1].output[0])],
        [numpy_helper.from_array(generator.random(dims, np.float32), name) for name, dims in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)


def layers(count: int, width: int = WIDTH) -> onnx.ModelProto:
    """Residual blocks of four nodes, each with weights of its own."""
    nodes = []
    for k in range(count // 4):
        nodes += [
            helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"product{k}"]),
            helper.make_node("Add", [f"product{k}", f"b{k}"], [f"sum{k}"]),
            helper.make_node("Relu", [f"sum{k}"], [f"active{k}"]),
            helper.make_node("Add", [f"active{k}", f"x{k}"], [f"x{k + 1}"]),
        ]
    shapes = {"w": [width, width], "b": [width]}
    return model_of(nodes, {f"{n}{k}": dims for k in range(count // 4) for n, dims in shapes.items()}, width)


def chain(count: int) -> onnx.ModelProto:
    """Elementwise throughout, so that fusion has to stop by itself."""
    nodes = [
        helper.make_node("Mul", [f"x{k}", f"w{k}"], [f"x{k + 1}"])
        if k % 2
        else helper.make_node("Abs", [f"x{k}"], [f"x{k + 1}"])
        for k in range(count)
    ]
    return model_of(nodes, {f"w{k}": [WIDTH] for k in range(1, count, 2)}, WIDTH)


def moves(count: int) -> onnx.ModelProto:
    """Movement throughout, which fuses without growing the formula."""
    nodes = [helper.make_node("Transpose", [f"x{k}"], [f"x{k + 1}"]) for k in range(count)]
    return model_of(nodes, {}, WIDTH)


def branches(count: int) -> onnx.ModelProto:
    """All alive at once."""
    nodes = [helper.make_node("MatMul", ["x0", f"w{k}"], [f"y{k}"]) for k in range(count)]
    nodes.append(helper.make_node("Concat", [f"y{k}" for k in range(count)], ["y"], axis=1))
    return model_of(nodes, {f"w{k}": [WIDTH, 4] for k in range(count)}, WIDTH)


def weights(megabytes: int) -> onnx.ModelProto:
    return layers(4 * megabytes, 500)


def with_states(count: int, length: int | str, update: Callable[[int], onnx.NodeProto]) -> onnx.ModelProto:
    """Layers in a row. Each reads its state `old.K`, and `update` makes `new.K` from it and `xK`."""
    nodes = []
    for k in range(count):
        nodes += [
            update(k),
            helper.make_node("ReduceMax", [f"new.{k}"], [f"peak{k}"], axes=[0]),
            helper.make_node("Sub", [f"peak{k}", f"x{k}"], [f"x{k + 1}"]),
        ]
    model = model_of(nodes, {}, WIDTH)
    for k in range(count):
        model.graph.input.append(
            helper.make_tensor_value_info(f"old.{k}", onnx.TensorProto.FLOAT, [length, WIDTH])
        )
        model.graph.output.append(onnx.ValueInfoProto(name=f"new.{k}"))
    return model


def states(count: int) -> onnx.ModelProto:
    """Pairs of --state that keep their shape."""
    return with_states(count, 4, lambda k: helper.make_node("Add", [f"old.{k}", f"x{k}"], [f"new.{k}"]))


def caches(count: int) -> onnx.ModelProto:
    """Pairs of --state that grow."""
    return with_states(
        count, "past", lambda k: helper.make_node("Concat", [f"old.{k}", f"x{k}"], [f"new.{k}"], axis=0)
    )


def inserts(count: int) -> onnx.ModelProto:
    """One sequence, which gains an element at each step."""
    nodes = [helper.make_node("SequenceEmpty", [], ["s0"])]
    for k in range(count):
        nodes += [
            helper.make_node("Mul", ["x0", f"w{k}"], [f"item{k}"]),
            helper.make_node("SequenceInsert", [f"s{k}", f"item{k}"], [f"s{k + 1}"]),
        ]
    nodes.append(helper.make_node("ConcatFromSequence", [f"s{count}"], ["y"], axis=0))
    return model_of(nodes, {f"w{k}": [WIDTH] for k in range(count)}, WIDTH)


@dataclass(frozen=True)
class Family:
    make: Callable[[int], onnx.ModelProto]
    size: int  # Of the smaller model.
    options: tuple[str, ...] = ()


FAMILIES = {
    "layers": Family(layers, 2000),
    "chain": Family(chain, 2000),
    "moves": Family(moves, 2000),
    "branches": Family(branches, 2000),
    "weights": Family(weights, 10),
    "states": Family(states, 300, ("--state=old.*=new.*",)),
    "caches": Family(caches, 300, ("--state=old.*=new.*", "--dim=past<=63")),
    "inserts": Family(inserts, 300),
}


def measure(*command: str | Path) -> tuple[float, float]:
    """Seconds of processor time, and the peak in megabytes."""
    # A process starts with the peak of the one that forked it, so `time` stands between.
    timed = ["time", "--format", "%U %S %M", *map(os.fspath, command)]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return user + system, kilobytes / 1000


def costs(family: Family, size: int) -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        stem = Path(name, "model")
        onnx.save(family.make(size), f"{stem}.onnx")
        return [
            *measure(ONNXCC, "compile", f"{stem}.onnx", "-o", stem, *family.options),
            *measure("cc", "-O2", "-march=native", "-c", f"{stem}.c", "-o", f"{stem}.o"),
        ]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, help=f"of {', '.join(FAMILIES)}")
    print(
        "| Model | onnxcc, CPU s | onnxcc, MB | C compiler, CPU s | C compiler, MB |\n|---|---|---|---|---|"
    )
    worst = 0.0
    for name in parser.parse_args().families:
        family = FAMILIES[name]
        size = family.size
        pairs = list(zip(costs(family, size), costs(family, 10 * size), strict=True))
        cells = " | ".join(f"{a:.3g} → {b:.4g} ({b / a:.1f}×)" for a, b in pairs)
        print(f"| {name}, {size:,} → {10 * size:,} | {cells} |", flush=True)
        worst = max(worst, *(b / a for a, b in pairs))
    return worst <= MOST_GROWTH


if __name__ == "__main__":
    sys.exit(not main())
