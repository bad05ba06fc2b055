"""ONNX element types as NumPy types, and arrays as the bytes that the generated code reads and writes.

The narrow types are those of ml_dtypes. The `onnx` package is not asked about them, because its answer
depends on its release: before 1.19 it names float32, or an integer that holds the bits.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

# By their codes in TensorProto.DataType.
NARROW_FLOATS: dict[int, Any] = {
    16: ml_dtypes.bfloat16,
    17: ml_dtypes.float8_e4m3fn,
    18: ml_dtypes.float8_e4m3fnuz,
    19: ml_dtypes.float8_e5m2,
    20: ml_dtypes.float8_e5m2fnuz,
    23: ml_dtypes.float4_e2m1fn,
    24: ml_dtypes.float8_e8m0fnu,
    27: ml_dtypes.float6_e2m3fn,
    28: ml_dtypes.float6_e3m2fn,
}
NARROW_INTEGERS: dict[int, Any] = {
    21: ml_dtypes.uint4,
    22: ml_dtypes.int4,
    25: ml_dtypes.uint2,
    26: ml_dtypes.int2,
}
NARROW = NARROW_FLOATS | NARROW_INTEGERS


@functools.cache
def dtype_of(elem_type: int) -> np.dtype[Any]:
    return np.dtype(NARROW.get(elem_type) or onnx.helper.tensor_dtype_to_np_dtype(elem_type))


def _bits(elem_type: int) -> int:
    if elem_type in NARROW_FLOATS:
        return ml_dtypes.finfo(NARROW[elem_type]).bits
    if elem_type in NARROW_INTEGERS:
        return ml_dtypes.iinfo(NARROW[elem_type]).bits
    return 8 * dtype_of(elem_type).itemsize


def is_packed(elem_type: int) -> bool:
    return _bits(elem_type) < 8


def elem_type_of(array: NDArray[Any]) -> int:
    narrow = [code for code, dtype in NARROW.items() if array.dtype == dtype]
    return narrow[0] if narrow else onnx.helper.np_dtype_to_tensor_dtype(array.dtype)


def as_array(value: Any, elem_type: int, name: str) -> NDArray[Any]:
    """Converts where that keeps the kind of the numbers, as from float64 to float32."""
    array, dtype = np.asarray(value), dtype_of(elem_type)
    if array.dtype.names and elem_type in NARROW:
        # onnx 1.17 and 1.18 hand out the bits of a narrow type as an integer with one named field.
        (field,) = array.dtype.names
        if not dtype.name.endswith(field):
            raise TypeError(f"input '{name}' takes {dtype}, not {field}")
        return array.view(dtype)
    converted = array.astype(dtype, copy=False)
    is_integer = dtype.kind in "iub" or elem_type in NARROW_INTEGERS
    if is_integer and not np.array_equal(converted, array):
        raise TypeError(f"input '{name}' takes {dtype}, which cannot hold these {array.dtype} values")
    return converted


def raw_size(elem_type: int, shape: Sequence[int]) -> int:
    return (math.prod(shape) * _bits(elem_type) + 7) // 8


def to_raw(elem_type: int, array: NDArray[Any]) -> NDArray[np.uint8]:
    """The bytes of ONNX raw_data, in which elements of less than a byte are packed, the first lowest."""
    raw = np.require(array, requirements=["C", "A"]).reshape(-1).view(np.uint8)
    if (bits := _bits(elem_type)) >= 8:
        return raw
    rows = np.unpackbits(raw.reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(rows, bitorder="little")


def from_raw(elem_type: int, shape: Sequence[int], raw: NDArray[np.uint8]) -> NDArray[Any]:
    """The inverse of `to_raw`. The result may share the memory of `raw`."""
    if (bits := _bits(elem_type)) < 8:
        rows = np.unpackbits(raw, count=math.prod(shape) * bits, bitorder="little").reshape(-1, bits)
        raw = np.packbits(rows, axis=1, bitorder="little")
    return raw.view(dtype_of(elem_type)).reshape(shape)
