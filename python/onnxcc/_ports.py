"""What a compilation says about its signature."""

from dataclasses import dataclass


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
