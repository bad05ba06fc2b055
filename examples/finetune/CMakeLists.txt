cmake_minimum_required(VERSION 3.22)
project(finetune C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(symbols MODEL model.onnx OPTIONS --target cortex-m4 --grad loss --wrt hidden,last)

set(board ${CMAKE_CURRENT_SOURCE_DIR}/../firmware)
add_executable(finetune main.c ${board}/startup.c)
set_target_properties(finetune PROPERTIES SUFFIX .elf)
target_include_directories(finetune PRIVATE ${board})
target_link_libraries(finetune PRIVATE symbols)
target_link_options(finetune PRIVATE "-T${board}/firmware.ld")
