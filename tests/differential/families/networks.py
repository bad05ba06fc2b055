"""Convolutional networks, which is what tiles, chains and threads are mostly for."""

import numpy as np

from tests.differential.builder import Builder, Dim, Tensor
from tests.differential.rules import binary, concat, grow, layer, pool, resize

LAYERS = [*[layer] * 5, pool, binary, concat, resize]


def network_graph(b: Builder) -> list[Tensor]:
    def image() -> Tensor:
        return b.input([1, b.draw.one_of(1, 3, 4, 8, 16), *b.draw.several(2, 6, 24)], np.float32)

    return grow(b, image, LAYERS, b.draw.between(3, 7))


def bounded_network_graph(b: Builder) -> list[Tensor]:
    """Signals of any length, and images of any height, width or number."""
    length, width = b.run_time_size(5, 30), b.draw.between(4, 14)
    extents: list[Dim] = b.draw.one_of(
        [length], [length, width], [width, length], [length, b.run_time_size(4, 14)]
    )
    batch = b.draw.one_of(1, 1, 1, b.run_time_size(1, 3))
    channels = b.draw.one_of(1, 3, 4, 8, 16)
    return grow(b, lambda: b.input([batch, channels, *extents], np.float32), LAYERS, b.draw.between(2, 5))
