"""Compiles ONNX models to standalone C, and runs that code on NumPy arrays."""

from onnxcc._command import Error, executable
from onnxcc._compile import Compiled, Port, compile, run

__all__ = ["Compiled", "Error", "Port", "compile", "executable", "run"]
