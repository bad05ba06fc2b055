"""A sample of the random graphs. `python -m tests.differential` runs more."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from tests.differential.builder import Builder
from tests.differential.graphs import island_graph, mixed_graph, network_graph, quantized_graph
from tests.differential.trials import (
    NEON,
    TIGHT_BUDGET,
    Case,
    against_references,
    find_fault,
    onnxcc,
    same_bits,
)
from tests.product import SANITIZED

GRAPHS = 20
SETUPS = {
    "generic": ["--target=generic", "--cc", SANITIZED, "--io=arena"],
    "host": ["--cc", SANITIZED],
    "avx2-ram": ["--target=x86-avx2", "--cc", "gcc -O2", "--optimize=ram"],
    "neon": NEON,
    "m55-size": ["--target=cortex-m55", "--optimize=size"],
    "budget-threads": ["--cc", "gcc -O1", "--threads=2", TIGHT_BUDGET],
}
TOOLS = {"neon": ["aarch64-linux-gnu-gcc", "qemu-aarch64"], "m55-size": ["clang", "qemu-system-arm"]}


@pytest.mark.parametrize("setup", SETUPS)
def test_mixed_graphs(setup: str, tmp_path: Path, need: Callable[..., None]) -> None:
    need("gcc", *TOOLS.get(setup, []))
    first = GRAPHS * list(SETUPS).index(setup)
    graphs = [mixed_graph(first + k) for k in range(GRAPHS - 3)]
    graphs += [network_graph(first + k) for k in range(GRAPHS - 3, GRAPHS)]
    assert find_fault(graphs, against_references(SETUPS[setup]), tmp_path) == ""


@pytest.mark.parametrize("setup", ["avx2-ram", "neon", "m55-size"])
def test_quantized_chains_keep_their_bits(setup: str, tmp_path: Path, need: Callable[..., None]) -> None:
    need("gcc", "tcc", *TOOLS.get(setup, []))
    assert find_fault([quantized_graph(k) for k in range(8)], same_bits(SETUPS[setup]), tmp_path) == ""


def test_floats_between_quantized_tensors(tmp_path: Path, need: Callable[..., None]) -> None:
    need("gcc")
    graphs = [island_graph(25 + k) for k in range(GRAPHS)]
    assert find_fault(graphs, against_references(SETUPS["host"]), tmp_path) == ""


def test_small_code_gives_way_to_a_budget() -> None:
    case = Case(tuple(output for k in range(3025, 3050) for output in network_graph(k)))
    assert onnxcc("inspect", case, ["--target=x86-avx2", "--optimize=size", TIGHT_BUDGET], 0)["compiles"]


def test_a_fault_is_found_and_shrunk(tmp_path: Path) -> None:
    b = Builder(0)
    wrong = b.add("Relu", b.add("Neg", b.input([5], np.float32)))
    wrong.values[0] = wrong.values[0] + 1
    fault = find_fault([mixed_graph(1), [wrong]], against_references(["--target=generic"]), tmp_path)
    assert "Relu" in fault
    assert "Neg" not in fault
