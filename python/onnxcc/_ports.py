"""What a compilation says about its signature."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Port:
    """A tensor that the caller holds. A dimension that is only known at run time is text."""

    name: str
    type: str
    elem_type: int
    shape: list[int | str]
    scale: float | None = None
    zero_point: int | None = None
    state: bool = False


def ports_of(report: Mapping[str, Any], role: str) -> list[Port]:
    """`role` is "inputs", "outputs" or "replaceable"."""
    return [Port(**port) for port in report[role]]
