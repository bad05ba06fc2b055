#!/bin/sh
# Builds the page in the current folder. To see it there: python3 -m http.server
set -eu
here=$(dirname "$0")

"${ONNXCC:-onnxcc}" compile "$here/../../models/digits_f32/model.onnx" -o digits --target wasm-simd
# The C library gives memcpy and its like. Nothing asks for the operating system, so the module imports nothing.
clang --target=wasm32-wasi -O2 -msimd128 -nostartfiles -Wl,--no-entry,--strip-all \
  -I. "$here/exports.c" digits.c -o digits.wasm
cp "$here/index.html" .
