"""Compiles ONNX models to standalone C, and runs that code on NumPy arrays."""

from onnxcc._command import Error, executable
from onnxcc._compile import Compiled, compile, run
from onnxcc._ports import Port
from onnxcc._saved import load

__all__ = ["Compiled", "Error", "Port", "compile", "executable", "load", "run"]
