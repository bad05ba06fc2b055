#!/bin/sh
# Builds the Rust program `digits` in the current folder. The generated C becomes a static library.
set -eu
here=$(dirname "$0")
"${ONNXCC:-onnxcc}" compile "$here/../../models/digits_f32/model.onnx" --target generic --rust -o src/digits
cp "$here/main.rs" src
cc -O2 -fPIC -c src/digits.c
ar rcs libdigits.a digits.o
rustc --edition 2021 -O src/main.rs -L . -l static=digits -o digits
