"""Any operators, types, ranks and broadcasts, with quantised regions and control flow."""

from tests.differential.builder import Builder, Tensor
from tests.differential.rules import RULES, TYPES, an_axis, grow, new_input

RANKS = [0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5]


def mixed_graph(b: Builder) -> list[Tensor]:
    return grow(
        b, lambda: new_input(b, b.draw.one_of(*TYPES), b.draw.one_of(*RANKS)), RULES, b.draw.between(2, 7)
    )


def bounded_graph(b: Builder) -> list[Tensor]:
    """Every input has a run-time size, which may be 1, and --last cuts some outputs."""
    b.varying = b.run_time_size(1, b.draw.one_of(4, 19, 40))
    outputs = mixed_graph(b)
    for output in outputs:
        if output.rank and b.draw.between(0, 3) == 0:
            output.last_axis = an_axis(b, output) % output.rank
    return outputs
