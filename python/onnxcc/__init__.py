"""Compiles ONNX models to standalone C, and runs that code on NumPy arrays.

The modules of this package import one another without cycles, and none imports this file's names. Those that
need NumPy or ONNX (`_library` and `_values`) are imported inside the functions that use them, so that the
`onnxcc` command starts quickly.
"""

from onnxcc._command import Error, executable
from onnxcc._compile import Compiled, compile
from onnxcc._ports import Port
from onnxcc._run import run
from onnxcc._saved import load

__all__ = ["Compiled", "Error", "Port", "compile", "executable", "load", "run"]
