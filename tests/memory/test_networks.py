"""Seeded networks agree with the evaluator in every mode. `verify` poisons the arena before each run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import pytest

from tests.cli.commands import onnxcc, report
from tests.memory.networks import Network, audio, detector, unet
from tests.operators.oracle import ROUNDS
from tests.product import SANITIZED

TARGETS = ("generic", "cortex-m4", "x86-avx2", "cortex-m55", "arm-neon", "cortex-m0", "x86-avx512")
MODES = ("ram", "ram in place", "budget", "pools", "size")


def arena_bytes(model: Path, *options: str) -> Any:
    return report("inspect", model, *options)["arena_bytes"]


def options_for(mode: str, model: Path, common: list[str]) -> list[str]:
    if mode in ("ram", "size", "ram in place"):
        return [*common, "--optimize", mode.split()[0], *(["--io", "arena"] if " " in mode else [])]
    common = [*common, "--io", "arena"]
    least, most = arena_bytes(model, *common, "--optimize", "ram"), arena_bytes(model, *common)
    assert least <= most
    budget = (2 * least + most) // 3
    if mode == "budget":
        assert arena_bytes(model, *common, "--max-ram", str(budget)) <= budget
        return [*common, "--max-ram", str(budget)]
    return [*common, "--pool", f"slow={budget}:5", "--pool", f"fast={least // 3}:1"]


@pytest.mark.parametrize("seed", range(10 * ROUNDS))
def test_random_network(seed: int, tmp_path: Path, pytestconfig: pytest.Config) -> None:
    model = tmp_path / "model.onnx"
    onnx.save(Network(seed, quantized=seed % 2 == 1, batch=1 + (seed % 13 == 12)).random(blocks=4), model)
    for mode in MODES if pytestconfig.getoption("full") else [MODES[seed % len(MODES)]]:
        options = options_for(mode, model, ["--target", TARGETS[seed % len(TARGETS)]])
        onnxcc("verify", model, "--reference", "evaluator", "--cc", SANITIZED, *options)


@pytest.mark.parametrize(
    ("build", "quantized", "saving"), [(unet, False, 3), (audio, True, 5), (detector, True, 3)]
)
def test_other_architectures_shrink(
    build: Callable[[Network], onnx.ModelProto], quantized: bool, saving: int, tmp_path: Path
) -> None:
    model = tmp_path / "model.onnx"
    onnx.save(build(Network(0, quantized)), model)
    small = "--target", "cortex-m4", "--optimize", "ram"
    assert arena_bytes(model, *small) * saving < arena_bytes(model, "--target", "cortex-m4")
    onnxcc("verify", model, "--reference", "evaluator", "--cc", "gcc -O0", *small)
