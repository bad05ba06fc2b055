"""A sample of the random graphs, with every family and target. `python -m tests.differential` runs more."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

from tests.differential.batches import Batch, random_batch
from tests.differential.builder import Builder
from tests.differential.cases import Case
from tests.differential.checks import against_references, compile_options, onnxcc
from tests.differential.families import FAMILIES
from tests.differential.families.functions import FUNCTIONS
from tests.differential.setups import TARGETS, Build, Setup
from tests.product import SANITIZED

PAIRS = [*zip(FAMILIES, cycle(TARGETS)), ("functions", "cortex-m4")]
PAIRS += zip(["attention", "quantized", "mixed"], ["cortex-m55", "cortex-m4", "arm-neon"], strict=True)


def expect_no_fault(batch: Batch, folder: Path, need: Callable[..., None]) -> None:
    need("tcc", *batch.setup.build.programs())
    count, fault = batch.run(folder / "fault")
    assert fault == ""
    assert count > 0


@pytest.mark.parametrize(("family", "target"), PAIRS)
def test_in_the_instructions_of_a_target(
    family: str, target: str, tmp_path: Path, need: Callable[..., None]
) -> None:
    seed = PAIRS.index((family, target))
    batch = random_batch(seed, family, target, native=True, most=max(FAMILIES[family].batch // 2, 4))
    expect_no_fault(batch, tmp_path, need)


@pytest.mark.parametrize("family", FAMILIES)
def test_in_plain_c(family: str, tmp_path: Path, need: Callable[..., None]) -> None:
    batch = random_batch(100 + list(FAMILIES).index(family), family)
    cc = SANITIZED if family in ("mixed", "bounded", "islands", "caches") else "tcc"
    build = Build(batch.setup.build.target, cc)
    expect_no_fault(replace(batch, setup=replace(batch.setup, build=build)), tmp_path, need)


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m33"])
def test_every_function_with_gcc_on_a_cortex_m(
    target: str, tmp_path: Path, need: Callable[..., None]
) -> None:
    """gcc may schedule the runtime's inline comparisons between a comparison of its own and its branch."""
    b = Builder(0)
    graphs = [[b.add(op, b.input([31], np.float32))] for op in FUNCTIONS]
    setup = Setup(Build(target, "arm-none-eabi-gcc -O2"))
    expect_no_fault(Batch("functions", graphs, setup, against_references), tmp_path, need)


def test_small_code_gives_way_to_a_budget(tmp_path: Path) -> None:
    case = Case(tuple(output for k in range(3025, 3050) for output in FAMILIES["networks"].draw(k)))
    model = case.write(tmp_path)
    setup = Setup(Build("x86-avx2", "tcc"), ("--optimize=size",), has_tight_budget=True)
    assert onnxcc("inspect", model, *compile_options(case, setup, model))["compiles"]


@pytest.mark.parametrize("build", [Build("generic", "tcc"), Build("cortex-m4", "arm-none-eabi-gcc -O1")])
def test_a_fault_is_found_and_shrunk(build: Build, tmp_path: Path, need: Callable[..., None]) -> None:
    need(*build.programs())
    b = Builder(0)
    wrong = b.add("Relu", b.add("Neg", b.input([5], np.float32)))
    wrong.values[0] = wrong.values[0] + 1
    batch = Batch("mixed", [FAMILIES["mixed"].draw(1), [wrong]], Setup(build), against_references)
    _, fault = batch.run(tmp_path)
    assert "Relu" in fault
    assert "Neg" not in fault
    assert "Relu" in (tmp_path / "model.onnx").read_bytes().decode(errors="replace")
