"""An `onnx.backend`, for the official test runner: `onnx.backend.test.BackendTest(onnxcc.backend)`."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from onnxcc._elements import elem_type_of
from onnxcc._run import run
from onnxcc._values import as_list, in_order


class Prepared(base.BackendRep):
    """Compiles on each run, since the inputs decide shapes and capacities.

    Each run has another seed, so that random operators draw new numbers.
    """

    def __init__(self, model: onnx.ModelProto, options: Sequence[str]) -> None:
        self._model = model
        self._options = options
        self._seeds = itertools.count()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        outputs = run(self._model, inputs, [f"--seed={next(self._seeds)}", *self._options])
        return tuple(outputs[value.name] for value in self._model.graph.output)


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    """A list stands for a sequence, as in the official tests."""
    if isinstance(value, list):
        elem_type = elem_type_of(np.asarray(value[0])) if value else onnx.TensorProto.FLOAT
        return onnx.helper.make_tensor_sequence_value_info(name, elem_type, None)
    array = np.asarray(value)
    return onnx.helper.make_tensor_value_info(name, elem_type_of(array), array.shape)


def _newest_version(node: onnx.NodeProto) -> int:
    """The opset in which the node's operator last changed. ONNX does not know those of other domains."""
    if not onnx.defs.has(node.op_type, node.domain):
        return 1
    return onnx.defs.get_schema(node.op_type, domain=node.domain).since_version


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        """Takes words for `onnxcc run` as `options`."""
        if not cls.supports_device(device):
            raise ValueError(f"onnxcc has no device {device}")
        return Prepared(model, kwargs.get("options", ()))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, in its newest form unless `opset_version` names an opset of its domain."""
        names = [name for name in node.input if name]
        given = as_list(inputs)
        if isinstance(given, Mapping) or len(given) != len(names):
            names = list(dict.fromkeys(names))  # An input that the node reads twice may be given once.
        feed = dict(zip(names, in_order(names, given), strict=True))
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_declared(name, value) for name, value in feed.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version") or _newest_version(node))
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in ("CPU", "CPU:0")


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
