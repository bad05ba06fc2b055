"""The experimental operators that ONNX has dropped, and the first versions of others."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.importer.graphs import compile_in, floats, parse
from tests.operators.oracle import Case, Draw, check, ints, runtime
from tests.product import verify


def image(draw: Draw) -> list[int]:
    return [draw.between(1, 2), draw.between(1, 4), *draw.several(2, 5, 8)]


def test_image_scaler() -> None:
    def image_scaler(draw: Draw) -> Case:
        shape = image(draw)
        attributes = {"scale": draw.one_of(0.25, -3.0), "bias": draw.tensor([shape[1]]).tolist()}
        return Case("ImageScaler", draw.between(7, 9), [draw.tensor(shape)], attributes, varying=[(0, 2)])

    check(image_scaler, 8)


def test_crop() -> None:
    def crop(draw: Draw) -> Case:
        attributes = {"border": draw.several(4, 0, 2), "scale": draw.one_of(None, draw.several(2, 1, 3))}
        return Case("Crop", draw.between(7, 9), [draw.tensor(image(draw))], attributes, varying=[(0, 3)])

    check(crop, 12)


def test_functions_of_one_element() -> None:
    def functions(draw: Draw) -> Case:
        both = {"alpha": draw.one_of(0.5, -2.0), "beta": draw.one_of(1.5, -0.25)}
        op, attributes = draw.one_of(
            ("Affine", both),
            ("Affine", {}),
            ("ParametricSoftplus", both),
            ("Scale", {"scale": 1.75}),
            ("ScaledTanh", both),
            ("ThresholdedRelu", {"alpha": 0.5}),
        )
        return Case(op, draw.between(7, 9), [draw.tensor(draw.shape())], attributes)

    check(functions)


def test_mean_variance_normalization() -> None:
    def normalization(draw: Draw) -> Case:
        attributes = {"across_channels": draw.flag(), "normalize_variance": draw.flag()}
        return Case("MeanVarianceNormalization", 8, [draw.tensor(image(draw))], attributes)

    check(normalization, 12)


def test_dynamic_slice() -> None:
    def dynamic_slice(draw: Draw) -> Case:
        starts, ends = np.array(draw.several(2, -4, 1)), np.array(draw.several(2, 2, 99))
        axes = draw.one_of(None, ints([3, 2]))
        return Case("DynamicSlice", 9, [draw.tensor([5, 5, 6, 7]), starts, ends, axes])

    check(dynamic_slice, 8)


def test_a_network_of_the_first_opset(tmp_path: Path) -> None:
    """ONNX Runtime no longer runs the old form, so it gets the same network in a later one."""
    head = """g (float[1,2,2,2] x) => (double[2,32] y) <float[2] a = {1.5, 2}, float[2] b = {0.5, -1},
        int64[2] shape = {2, -1}>"""
    old = """{
        n = BatchNormalization<is_test = 1, consumed_inputs = [0, 0, 0, 1, 1]>(x, a, b, b, a)
        s = Selu(n)
        d = Dropout<is_test = 1, ratio = 0.5>(s)
        c = Concat(d, x)
        u = Upsample<height_scale = 1.0, width_scale = 4.0>(c)
        r = Reshape<shape = [2, -1]>(u)
        y = Cast<to = "DOUBLE">(r) }"""
    new = """{
        n = BatchNormalization(x, a, b, b, a)
        s = Selu<alpha = 1.6732, gamma = 1.0507>(n)
        c = Concat<axis = 1>(s, x)
        u = Upsample<scales = [1.0, 1.0, 1.0, 4.0]>(c)
        r = Reshape(u, shape)
        y = Cast<to = 11>(r) }"""
    x = floats(1, 2, 2, 2)
    onnx.save(parse(head + old, opset=1), tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", x=x, y=runtime(parse(head + new, opset=7)).run(None, {"x": x})[0])
    verify(tmp_path)


@pytest.mark.parametrize(
    ("node", "complaint"),
    [
        ("Crop<border = [3, 0, 2, 0]>(x)", "outside the image"),
        ("Crop<border = [0, 1, 0, 0], scale = [4, 4]>(x)", "outside the image"),
        ("ImageScaler<bias = [1.0, 2.0]>(x)", "the bias"),
        ("Selu<slope = 1.0>(x)", "'slope'"),
    ],
)
def test_refusals(node: str, complaint: str, tmp_path: Path) -> None:
    status, said = compile_in(
        tmp_path, parse(f"g (float[1,3,4,4] x) => (float[] y) {{ y = {node} }}", opset=1)
    )
    assert status in (3, 4) and complaint in said, said
