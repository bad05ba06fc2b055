"""Models written as ONNX text, with seeded weights."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def save_model(folder: Path, text: str, **weights: tuple[int, ...]) -> Path:
    """Each keyword gives the shape of a float initializer."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.acme": 1]> g {text}')
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        values = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"
