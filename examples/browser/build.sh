#!/bin/sh
# Builds the page in the current folder. To see it there: python3 -m http.server
set -eu
here=$(dirname "$0")

"${ONNXCC:-onnxcc}" compile "$here/../../models/digits_f32/model.onnx" -o digits --target wasm-simd
# WASI's C library supplies memcpy and memset. The code makes no system call, so the module has no imports.
clang --target=wasm32-wasi -O2 -msimd128 -nostartfiles -Wl,--no-entry,--strip-all \
  -I. "$here/exports.c" digits.c -o digits.wasm
cp "$here/index.html" .
