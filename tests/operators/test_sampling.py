"""The operators that read an image at positions which come from the data."""

import numpy as np

from tests.operators.oracle import Array, Case, Const, Draw, check


def regions(draw: Draw, count: int) -> Array:
    corners = draw.tensor([count, 2]) * 4 + 3
    return np.concatenate([corners, corners + np.abs(draw.tensor([count, 2])) * 8], 1)


def test_grid_sample() -> None:
    def grid_sample(draw: Draw) -> Case:
        rank = draw.between(2, 3)
        attributes = {
            "mode": draw.one_of(*["linear", "nearest", "cubic"][: 5 - rank]),
            "padding_mode": draw.one_of("zeros", "border", "reflection"),
            "align_corners": draw.flag(),
        }
        x = draw.tensor([2, 2, *draw.several(rank, 2, 5)])
        grid = draw.tensor([2, *draw.several(rank, 1, 3), rank]) * 2
        return Case("GridSample", 20, [x, grid], attributes, varying=draw.one_of((), [(0, 2)]))

    check(grid_sample, 50, "case")


def test_roi_align() -> None:
    def roi_align(draw: Draw) -> Case:
        attributes = {
            "mode": draw.one_of("avg", "max"),
            "coordinate_transformation_mode": draw.one_of("half_pixel", "output_half_pixel"),
            "output_height": draw.between(1, 3),
            "output_width": draw.between(1, 3),
            "sampling_ratio": draw.between(0, 2),
            "spatial_scale": draw.one_of(1.0, 0.5),
        }
        inputs = [draw.tensor([2, 2, 7, 9]), regions(draw, 3), np.array([1, 0, 1])]
        return Case("RoiAlign", 16, inputs, attributes, varying=draw.one_of((), [(1, 0), (2, 0)]))

    check(roi_align, tolerance="case")


def test_max_roi_pool() -> None:
    def max_roi_pool(draw: Draw) -> Case:
        rois = np.concatenate([np.array([[1], [0], [1]], np.float32), regions(draw, 3)], 1)
        attributes = {"pooled_shape": draw.several(2, 1, 3), "spatial_scale": draw.one_of(1.0, 0.5)}
        return Case("MaxRoiPool", 17, [draw.tensor([2, 2, 7, 9]), rois], attributes)

    check(max_roi_pool)


def test_deform_conv() -> None:
    def deform_conv(draw: Draw) -> Case:
        group, offset_group = draw.several(2, 1, 2)
        kernel, strides, dilations = (draw.several(2, 1, 2) for _ in range(3))
        pads = draw.several(4, 0, 1)
        output = [
            (4 + pads[k] + pads[k + 2] - (kernel[k] - 1) * dilations[k]) // strides[k] + 1 for k in range(2)
        ]
        taps = offset_group * kernel[0] * kernel[1]
        inputs: list[Array | Const | None] = [
            draw.tensor([2, 4, 5, 5]),
            Const(draw.tensor([2, 4 // group, *kernel])),
            draw.tensor([2, 2 * taps, *output]),
            draw.one_of(None, draw.tensor([2])),
            draw.one_of(None, draw.tensor([2, taps, *output])),
        ]
        attributes = {"group": group, "offset_group": offset_group, "strides": strides}
        return Case("DeformConv", 19, inputs, attributes | {"dilations": dilations, "pads": pads})

    check(deform_conv, 12, "case")
