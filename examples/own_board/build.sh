#!/bin/sh
# Builds firmware.elf in the current folder, for QEMU's RISC-V machine "virt": build.sh MODEL [OPTION...]
# The options are onnxcc's. Give `onnxcc verify` the same ones.
set -eu
"${ONNXCC:-onnxcc}" harness "$@" --target riscv32 -o harness
riscv64-unknown-elf-gcc -O2 -march=rv32imc -mabi=ilp32 --specs=picolibc.specs -Iharness harness/*.c \
  "$(dirname "$0")/main.c" -lm -o firmware.elf \
  -Wl,--defsym=__flash=0x80000000,--defsym=__flash_size=4M,--defsym=__ram=0x80400000,--defsym=__ram_size=4M
