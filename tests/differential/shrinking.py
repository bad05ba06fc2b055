"""Shrinks a failing case: drops outputs, and makes inner tensors outputs or inputs, while it still fails."""

from collections.abc import Callable
from dataclasses import replace

from tests.differential.cases import Case
from tests.differential.checks import Fault


def smaller(case: Case) -> list[Case]:
    half = len(case.outputs) // 2
    if len(case.outputs) > 4:
        return [replace(case, outputs=part) for part in (case.outputs[:half], case.outputs[half:])]
    inner = [t for t in case.tensors() if t.node and t not in case.cuts and t not in case.outputs]
    fewer = [tuple(t for t in case.outputs if t is not dropped) for dropped in case.outputs if half]
    return [
        *(replace(case, outputs=outputs) for outputs in [*fewer, *((t,) for t in inner)]),
        *(replace(case, cuts=case.cuts | {t}) for t in reversed(inner) if t.node and len(t.node.output) == 1),
    ]


def shrink(case: Case, fault: Fault, fault_of: Callable[[Case], Fault | None]) -> tuple[Case, Fault]:
    candidates = smaller(case)
    if fault.output and len(case.outputs) > 1:
        candidates.insert(0, replace(case, outputs=(fault.output,)))
    for candidate in candidates:
        found = fault_of(candidate)
        if found and found.kind == fault.kind:
            return shrink(candidate, found, fault_of)
    return case, fault
