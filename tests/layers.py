"""Models written as ONNX text, with weights."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from tests.cli.commands import parse_model, saved


def noise(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    """Standard normal values, which are the same for the same shape and seed."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def with_weights(graph: str, **weights: NDArray[np.generic]) -> onnx.ModelProto:
    model = parse_model(graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def save_model(folder: Path, graph: str, **shapes: tuple[int, ...]) -> Path:
    """Each keyword gives the shape of a seeded float initializer."""
    random = np.random.default_rng(0)
    weights = {
        name: np.asarray(random.standard_normal(shape) / np.sqrt(np.prod(shape[1:])), np.float32)
        for name, shape in shapes.items()
    }
    return saved(with_weights(graph, **weights), folder)
