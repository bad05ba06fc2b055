"""The kinds of graph. Each function takes a fresh builder, and returns the outputs or raises `Rejected`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.differential.builder import Builder, Limits, Rejected, Tensor
from tests.differential.checks import Check, against_references, against_saved_model, same_bits
from tests.differential.families import (
    functions,
    mixed,
    networks,
    products,
    quantized,
    sensors,
    states,
    streams,
    transformers,
    trees,
)

MOST_ATTEMPTS = 2000
AVR_LIMITS = {"elements": 200, "weights": 400, "has_doubles": False}

# Only the highest level is sure to use the same integer forms on each target, and to take an image by rows.
ALL_PASSES = ("-O2",)
QUANTIZE = tuple(f"-O2 --quantize={scheme}" for scheme in ("int8", "int8", "int16", "int4"))
# The weights are exact in 16 bits, unless scales are folded into them.
WEIGHT_TYPES = (*[""] * 6, *(f"--weight-type={name} --disable-pass=scales" for name in ("f16", "bf16")))


@dataclass(frozen=True)
class Family:
    graph: Callable[[Builder], list[Tensor]]
    share: int  # How often a batch of it is drawn.
    # The graphs in one model. Only those near the peak of memory form groups under a budget, so the families
    # that are meant to have few.
    batch: int
    check: Check = against_references
    limits: Limits = Limits()
    sets: int = 2
    options: tuple[str, ...] = ("",)  # Each batch takes one of these, over its random options.

    def draw(self, seed: int, target: str = "host") -> list[Tensor]:
        b = Builder(seed, replace(self.limits, **AVR_LIMITS) if target == "avr" else self.limits, self.sets)
        for _ in range(MOST_ATTEMPTS):
            try:
                return self.graph(b)
            except Rejected:
                b.pool = []
        raise AssertionError(f"{self.graph.__name__} finds no graph for the seed {seed}")


def calibrated(graph: Callable[[Builder], list[Tensor]], share: int) -> Family:
    return Family(graph, share, 8, against_saved_model, Limits(elements=1500), options=QUANTIZE)


FAMILIES = {
    "mixed": Family(mixed.mixed_graph, 16, 25, options=WEIGHT_TYPES),
    "bounded": Family(mixed.bounded_graph, 8, 20),
    "functions": Family(functions.function_graph, 8, 30),
    "networks": Family(networks.network_graph, 4, 6, options=WEIGHT_TYPES),
    "bounded-networks": Family(networks.bounded_network_graph, 4, 5),
    "attention": Family(transformers.attention_graph, 6, 6, limits=Limits(elements=20000)),
    "tokens": Family(transformers.token_graph, 4, 6),
    "quantized": Family(quantized.quantized_graph, 6, 20, same_bits, options=ALL_PASSES),
    "islands": Family(quantized.island_graph, 6, 30),
    "dynamic": Family(products.dynamic_graph, 3, 15, limits=Limits(largest_float=1e7)),
    "nbits": Family(products.narrow_graph, 3, 12),
    "calibrated": calibrated(quantized.calibrated_graph, 3),
    "streams": Family(streams.stream_graph, 4, 10),
    "calibrated-streams": calibrated(streams.stream_graph, 1),
    "sensors": Family(sensors.sensor_graph, 4, 8, options=ALL_PASSES),
    "calibrated-sensors": calibrated(sensors.sensor_graph, 1),
    "states": Family(states.state_graph, 3, 20, sets=3),
    "caches": Family(states.cache_graph, 4, 5, sets=4),
    "trees": Family(trees.tree_graph, 3, 20),
}
