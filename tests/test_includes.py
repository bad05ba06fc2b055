"""The includes of compiler/ run one way: into the layers that CMakeLists.txt lets each one use."""

import re

from tests.product import ROOT

COMPILER = ROOT / "compiler"


def test_a_layer_includes_only_those_below_it() -> None:
    below: dict[str, set[str]] = {}
    for layer, uses in re.findall(
        r"^onnxcc_layer\((\w+)(.*)\)", (COMPILER / "CMakeLists.txt").read_text(), re.M
    ):
        below[layer] = {layer}.union(*(below[used] for used in re.findall(r"onnxcc_(\w+)", uses)))
    assert set(below) == {path.name for path in COMPILER.iterdir() if path.is_dir()}
    assert "plan" not in below["lower"], "lowering follows a Plan, and has no costs or search of its own"
    for path in [*COMPILER.glob("*/**/*.h"), *COMPILER.glob("*/**/*.cc")]:
        text, layer = path.read_text(), path.relative_to(COMPILER).parts[0]
        included = set(re.findall(r'^#include "(\w+)/', text, re.M)) - {"include", "runtime"}
        assert included <= below[layer], path
        assert path.parent == COMPILER / "import/onnx" or "#include <import/onnx/" not in text, path
