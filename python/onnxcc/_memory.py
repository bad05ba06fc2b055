"""Aligned NumPy memory, and pointers to it for ctypes."""

import ctypes
import math
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64
# A smaller output is not worth aligning to a cache line.
MIN_ALIGNED_BYTES = 1 << 14

Bytes = NDArray[np.uint8]
Allocator = Callable[[tuple[int, ...], Any], NDArray[Any]]

# ctypes passes this as a pointer. It is cheaper to make than `address`, but the array must be writeable.
view_of: Callable[[Any], Any] = (ctypes.c_char * 0).from_buffer


def address(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def buffer(size: int) -> Bytes:
    """Aligned bytes with arbitrary contents."""
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


def aligned(contents: bytes | mmap.mmap) -> Bytes:
    """`contents` as an array, which is a copy only if they are not aligned."""
    array = np.frombuffer(contents, np.uint8)
    if array.ctypes.data % ALIGNMENT == 0:
        return array
    copy = buffer(array.size)
    copy[:] = array
    return copy


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Allocator:
    """The function that makes an output of this shape and type. It is called like `np.empty`."""
    size = math.prod(shape) * dtype.itemsize
    if size < MIN_ALIGNED_BYTES:
        return np.empty

    def allocate(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        memory = np.empty(size + ALIGNMENT, np.uint8)
        return np.ndarray(shape, dtype, memory, -ctypes.addressof(view_of(memory)) % ALIGNMENT)

    return allocate
