#!/bin/sh
# Classifies a drawing with three kinds of outside code: an operator of our own, convolutions that another
# compiler takes, and a dense layer in OpenBLAS. It builds in the current folder.
set -eu
here=$(dirname "$0")
onnxcc=${ONNXCC:-onnxcc}

"$onnxcc" compile "$here/model.onnx" -o digits \
  --custom-op com.acme.Denoise \
  --backend onnx,name=npu,match=Conv+Relu,layout=nhwc,scratch=4096 \
  --backend cblas
"$onnxcc" compile npu0.onnx -o npu0 --quiet
cc -O2 -I. "$here/../digits/main.c" "$here/kernels.c" digits.c npu0.c -lopenblas -lm -o classify
./classify
