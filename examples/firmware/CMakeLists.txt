cmake_minimum_required(VERSION 3.22)
project(firmware C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(digits MODEL ../../models/digits_int8/model.onnx OPTIONS --target cortex-m4 --io arena)

add_executable(firmware main.c startup.c)
set_target_properties(firmware PROPERTIES SUFFIX .elf)
target_link_libraries(firmware PRIVATE digits)
target_link_options(firmware PRIVATE "-T${CMAKE_CURRENT_SOURCE_DIR}/firmware.ld")
