"""Runs random graphs through onnxcc, and shrinks those that fail.

Several graphs go side by side into one model, so that they share the fixed costs of building.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tests.differential.builder import SETS, Tensor, ancestry, make_graph, make_model, symbol
from tests.operators.oracle import Draw
from tests.product import ONNXCC, SANITIZED
from tests.wild import wild

TARGETS = ["generic", "host", "x86-avx2", "x86", "arm-neon", *(f"cortex-m{k}" for k in (0, 3, 4, 7, 33, 55))]
NEON = ["--target", "arm-neon", "--cc", "aarch64-linux-gnu-gcc -O1 -static", "--run", "qemu-aarch64"]
KEEP_DEAD = "--disable-pass=regions"
# Stands for a --max-ram between the arena of the fastest plan and that of the smallest.
TIGHT_BUDGET = "--max-ram=tight"
# The data sets: those with ONNX Runtime's results, then those that the evaluator computes.
SET_NAMES = [*["ONNX Runtime"] * SETS, "the evaluator", "wild values", "wild positions"]


@dataclass(frozen=True)
class Case:
    """The part of some graphs that leads to `outputs`, with `cuts` as further inputs."""

    outputs: tuple[Tensor, ...]
    cuts: frozenset[Tensor] = frozenset()

    def tensors(self) -> list[Tensor]:
        return ancestry(self.outputs, self.cuts.__contains__)

    def inputs(self) -> list[Tensor]:
        return [t for t in self.tensors() if t in self.cuts or not (t.node or t.is_constant)]

    def model(self) -> onnx.ModelProto:
        inner = [t for t in self.tensors() if t not in self.cuts]
        return make_model(make_graph(self.inputs(), inner, [t.name for t in self.outputs]))

    def write(self, folder: Path, sets: int = len(SET_NAMES)) -> list[str]:
        """Returns the arguments that name the model and bound its dimensions."""
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), folder / "model.onnx")
        for k, name in enumerate(SET_NAMES[:sets]):
            data = folder / f"test_data_set_{k}"
            data.mkdir(exist_ok=True)
            for kind, tensors in (("input", self.inputs()), ("output", self.outputs if k < SETS else ())):
                for number, t in enumerate(tensors):
                    spoil = name == "wild positions" or (name == "wild values" and not t.is_position)
                    value = wild(t.values[k % SETS], t.name) if spoil else t.values[k % SETS]
                    onnx.save_tensor(numpy_helper.from_array(value), data / f"{kind}_{number}.pb")
        varying = sorted({dim for t in self.inputs() for dim in t.dims if isinstance(dim, tuple)})
        return [str(folder / "model.onnx"), *(f"--dim={symbol(d)}<={max(d) + d[0] % 2}" for d in varying)]


@dataclass(frozen=True)
class Fault:
    message: str
    output: Tensor | None = None


Check = Callable[[Case], Fault | None]


def onnxcc(command: str, case: Case, options: Sequence[str], sets: int = len(SET_NAMES)) -> Any:
    """The report, or a Fault."""
    if TIGHT_BUDGET in options:
        budget = tight_budget(case, options)
        if isinstance(budget, Fault):
            return budget
        options = [f"--max-ram={budget}" if word == TIGHT_BUDGET else word for word in options]
    with tempfile.TemporaryDirectory() as folder:
        words = [str(ONNXCC), command, *case.write(Path(folder), sets), "--json", "--verify-passes", *options]
        try:
            done = subprocess.run(words, capture_output=True, text=True, timeout=600)
        except subprocess.TimeoutExpired:
            return Fault("it hangs")
    if done.returncode not in (0, 1):
        return Fault(f"status {done.returncode}: {done.stderr[:1500]}")
    return json.loads(done.stdout)


def tight_budget(case: Case, options: Sequence[str]) -> int | Fault:
    # The options that only verify takes, and the budget itself, are left out.
    pairs = zip(["", *options], options, strict=False)
    dropped = ("--cc", "--run", "--atol", "--rtol", "--steps", TIGHT_BUDGET)
    kept = [
        word for before, word in pairs if before not in ("--cc", "--run") and not word.startswith(dropped)
    ]
    reports = [onnxcc("inspect", case, [*kept, *goal], 0) for goal in ([], ["--optimize=ram"])]
    if faults := [report for report in reports if isinstance(report, Fault)]:
        return faults[0]
    least, most = sorted(report["arena_bytes"] for report in reports)
    return max(int(least + (most - least) // 3), 1)


def against_references(options: Sequence[str]) -> Check:
    """On wild data nothing may trap or overrun, and what involves no floats must still be exact."""

    def check(case: Case) -> Fault | None:
        report = onnxcc("verify", case, [*options, "--atol=0", "--rtol=0", "--steps=0"])
        if isinstance(report, Fault):
            return report
        for name, verdict in zip(SET_NAMES, report["sets"], strict=True):
            is_wild = name.startswith("wild")
            if is_wild and "should have returned" in verdict["failure"] and KEEP_DEAD not in options:
                # The check of an index goes with a tensor that no output needs. With that kept, it must stop.
                if fault := against_references([*options, KEEP_DEAD])(case):
                    return fault
            elif verdict["failure"] and not (is_wild and "code returned" in verdict["failure"]):
                return Fault(f"{name}: {verdict['failure']}")
            for t, found in zip(case.outputs, verdict["outputs"], strict=False):
                error = np.inf if found["max_error"] is None else found["max_error"]
                is_close = error <= (np.inf if is_wild and t.unit else t.tolerance)
                if not found["ok"] and not (is_close and "elements differ" in found["mismatch"]):
                    return Fault(f"{name}: {t.name}: {found['mismatch']} (allowed: {t.tolerance:.2g})", t)
        return None

    return check


def same_bits(options: Sequence[str]) -> Check:
    """Compares with the plainest code that there is."""

    def check(case: Case) -> Fault | None:
        plain = ["--target=generic", "--cc=tcc", "--disable-pass=schedule", "--disable-pass=layout"]
        reports = [onnxcc("run", case, each, SETS) for each in (plain, options)]
        if faults := [report for report in reports if isinstance(report, Fault)]:
            return faults[0]
        for want, got in zip(*(report["sets"] for report in reports), strict=True):
            for t, a, b in zip(case.outputs, want["outputs"], got["outputs"], strict=True):
                if a != b:
                    return Fault(f"{t.name} differs from the plain code's", t)
        return None

    return check


def random_options(seed: int, level: str = "") -> list[str]:
    """Mostly under the sanitizers, where another machine's target runs its plain C fallback."""
    draw = Draw(seed)
    target = draw.one_of(*TARGETS, "generic", "host", "x86-avx2")
    cc = draw.one_of(*[SANITIZED] * 8, "gcc -O2", "clang -O2" if target in TARGETS[:4] else "")
    tools = ["--target", target, *(["--cc", cc] if cc else [])]
    return [
        *(NEON if target == "arm-neon" and cc != SANITIZED else tools),
        *("--optimize", draw.one_of("speed", "speed", "size", "ram")),
        *("--io", draw.one_of("pointers", "pointers", "arena")),
        *("-O", level or draw.one_of(*"2222222210")),
        *("--weights", draw.one_of("inline", "inline", "inline", "file")),
        # Scales that are folded into the weights would make them inexact in 16 bits.
        *draw.one_of(*[[]] * 6, *([f"--weight-type={t}", "--disable-pass=scales"] for t in ("f16", "bf16"))),
        *draw.one_of([], [], ["--threads=2"], ["--threads=3"]),
        *draw.one_of([], [TIGHT_BUDGET]),
    ]


def smaller(case: Case) -> list[Case]:
    half = len(case.outputs) // 2
    inner = [t for t in case.tensors() if t.node and t not in case.cuts and t not in case.outputs]
    if len(case.outputs) > 4:
        return [replace(case, outputs=part) for part in (case.outputs[:half], case.outputs[half:])]
    fewer = [tuple(t for t in case.outputs if t is not dropped) for dropped in case.outputs if half]
    return [
        *(replace(case, outputs=outputs) for outputs in [*fewer, *((t,) for t in inner)]),
        *(replace(case, cuts=case.cuts | {t}) for t in reversed(inner) if t.node and len(t.node.output) == 1),
    ]


def shrink(case: Case, fault: Fault, check: Check) -> tuple[Case, Fault]:
    candidates = smaller(case)
    if fault.output and len(case.outputs) > 1:
        candidates.insert(0, replace(case, outputs=(fault.output,)))
    for candidate in candidates:
        if found := check(candidate):
            return shrink(candidate, found, check)
    return case, fault


def find_fault(graphs: Sequence[list[Tensor]], check: Check, keep: Path) -> str:
    """Describes the first fault, whose shrunk model is written to `keep`. Empty if there is none."""
    case = Case(tuple(output for graph in graphs for output in graph))
    fault = check(case)
    if not fault:
        return ""
    case, fault = shrink(case, fault, check)
    return f"{fault.message}\n{' '.join(case.write(keep))}\n{onnx.printer.to_text(case.model().graph)[:3000]}"
