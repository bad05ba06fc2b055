"""A batch is graphs of one family in one model, with one set-up. All of it follows from a seed."""

import re
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from tests.differential.builder import Tensor
from tests.differential.cases import Case
from tests.differential.checks import Check, Fault
from tests.differential.families import FAMILIES
from tests.differential.setups import TARGETS, Setup, native_build, random_build, random_setup
from tests.differential.shrinking import shrink
from tests.operators.oracle import Draw

GRAPH_SEEDS = 100  # For each batch.
AVR_BATCH = 4
TOO_LARGE_FOR_AVR = "try --optimize ram --io arena|16-bit addresses of avr"


@dataclass(frozen=True)
class Batch:
    family: str
    graphs: list[list[Tensor]]
    setup: Setup
    check: Check

    def case(self) -> Case:
        return Case(tuple(output for graph in self.graphs for output in graph))

    def fault_of(self, case: Case, folder: Path | None = None) -> Fault | None:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self.check(case, self.setup, folder or Path(scratch))
            except Fault as fault:
                return fault
        return None

    def run(self, keep: Path) -> tuple[int, str]:
        """How many graphs ran, and the first fault, if any. Its shrunk model and commands go to `keep`."""
        fault = self.fault_of(self.case())
        if not fault:
            return len(self.graphs), ""
        half = len(self.graphs) // 2
        if half and re.search(TOO_LARGE_FOR_AVR, fault.message):
            count, report = replace(self, graphs=self.graphs[:half]).run(keep)
            more, report = (0, report) if report else replace(self, graphs=self.graphs[half:]).run(keep)
            return count + more, report
        if self.setup.build.target == "avr" and re.search(TOO_LARGE_FOR_AVR, fault.message):
            return 0, ""
        case, fault = shrink(self.case(), fault, self.fault_of)
        shutil.rmtree(keep, ignore_errors=True)
        self.fault_of(case, keep)
        command = (keep / "commands.sh").read_text().splitlines()[-1]
        graph = onnx.printer.to_text(case.model().graph)[:3000]
        return len(self.graphs), f"{fault.message}\n{command}\n{graph}"


def random_batch(
    seed: int, family: str = "", target: str = "", *, native: bool = False, most: int = GRAPH_SEEDS
) -> Batch:
    """The family and the target are drawn too, unless they are given. `native` rules out tcc."""
    draw = Draw(seed)
    drawn_family = draw.one_of(*(name for name, each in FAMILIES.items() for _ in range(each.share)))
    drawn_target = draw.one_of(*TARGETS, "host", "x86-avx2", "cortex-m4", "cortex-m4")
    family, target = family or drawn_family, target or drawn_target
    chosen = FAMILIES[family]
    build = (native_build if native else random_build)(draw, target)
    setup = random_setup(draw, build, draw.one_of(*chosen.options))
    count = min(chosen.batch, most, AVR_BATCH if target == "avr" else most)
    graphs = [chosen.draw(seed * GRAPH_SEEDS + k, target) for k in range(count)]
    return Batch(family, graphs, setup, chosen.check)
