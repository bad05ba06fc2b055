"""Random graphs as one model with its data.

Several graphs go side by side into the model, so that they share the fixed costs of building.
"""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np
import onnx

from tests.differential.builder import Tensor, ancestry, make_graph, make_model, symbol
from tests.operators.oracle import Array
from tests.wild import wild

HEADROOMS = [0, 1, 0, 5, 23]  # How far a bound lies above the largest size that is run.


class Extra(Enum):
    """The data sets after those with ONNX Runtime's results. The evaluator is their reference."""

    PLAIN = "the evaluator"
    WILD_VALUES = "wild values"
    WILD_POSITIONS = "wild positions"


@dataclass(frozen=True)
class Case:
    """The part of some graphs that leads to `outputs`, with `cuts` as further inputs."""

    outputs: tuple[Tensor, ...]
    cuts: frozenset[Tensor] = frozenset()

    @property
    def sets(self) -> int:
        return self.outputs[0].sets

    def tensors(self) -> list[Tensor]:
        return ancestry(self.outputs, self.cuts.__contains__)

    def inputs(self) -> list[Tensor]:
        return [t for t in self.tensors() if t in self.cuts or not (t.node or t.is_constant)]

    def states(self) -> dict[Tensor, Tensor]:
        """An input whose successor was shrunk away is an ordinary one."""
        return {t: t.successor for t in self.inputs() if t.successor and t.successor in self.outputs}

    def takes_extras(self) -> bool:
        return not any(t.options or t.successor for t in self.inputs())

    def model(self) -> onnx.ModelProto:
        inner = [t for t in self.tensors() if t not in self.cuts]
        return make_model(make_graph(self.inputs(), inner, [t.name for t in self.outputs]))

    def options(self) -> list[str]:
        varying = sorted({dim for t in self.inputs() for dim in t.dims if isinstance(dim, tuple)})
        bounds = {dim: max(dim) + HEADROOMS[sum(dim) % len(HEADROOMS)] for dim in varying}
        return [
            *(f"--dim={'' if min(dim) else '0<='}{symbol(dim)}<={bound}" for dim, bound in bounds.items()),
            *(option for t in self.inputs() for option in t.options),
            *(f"--state={old.name}={new.name}" for old, new in self.states().items()),
            *(f"--last={t.name}:{t.last_axis}" for t in self.outputs if t.last_axis is not None),
        ]

    def feed(self, k: int) -> dict[str, Array]:
        """What the caller passes in data set `k`."""
        states = self.states()
        given = [t for t in self.inputs() if t not in states or (k == 0 and t.values[0].size)]
        return {t.name: (t.passed or t.values)[k] for t in given}

    def expected(self, k: int) -> dict[str, Array]:
        return {
            t.name: t.values[k] if t.last_axis is None else t.values[k].take([-1], t.last_axis)
            for t in self.outputs
        }

    def extra_feed(self, extra: Extra) -> dict[str, Array]:
        feed = self.feed(list(Extra).index(extra) % self.sets)
        for t in self.inputs():
            if extra is Extra.WILD_POSITIONS or (extra is Extra.WILD_VALUES and not t.is_position):
                feed[t.name] = wild(feed[t.name], t.name)
        return feed

    def write(self, folder: Path, extras: tuple[Extra, ...] = ()) -> Path:
        """Returns the model's file. The data sets lie beside it."""
        sets = [self.feed(k) | self.expected(k) for k in range(self.sets)]
        for k, arrays in enumerate([*sets, *map(self.extra_feed, extras)]):
            (folder / f"test_data_set_{k}").mkdir(parents=True)
            np.savez(folder / f"test_data_set_{k}/data.npz", **arrays)
        onnx.save(self.model(), folder / "model.onnx")
        return folder / "model.onnx"
