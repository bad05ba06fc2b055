"""An `onnx.backend`, for the official test runner: `onnx.backend.test.BackendTest(onnxcc.backend)`."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx.backend import base

import onnxcc


class Prepared(base.BackendRep):
    """Compiles on each run, since the inputs decide shapes and capacities."""

    def __init__(self, model: onnx.ModelProto, options: Sequence[str]) -> None:
        self._model = model
        self._options = options

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        outputs = onnxcc.run(self._model, inputs, self._options)
        return tuple(outputs[value.name] for value in self._model.graph.output)


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        """Takes words for `onnxcc run` as `options`."""
        if not cls.supports_device(device):
            raise ValueError(f"onnxcc has no device {device}")
        return Prepared(model, kwargs.get("options", ()))

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"


prepare = Backend.prepare
run_model = Backend.run_model
supports_device = Backend.supports_device
