cmake_minimum_required(VERSION 3.22)
project(quantize C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(digits MODEL ../../models/digits_f32/model.onnx DEPENDS calibration.npz
                 OPTIONS --quantize int8 --calibration calibration.npz --require-integer
                         --input image,type=u8,std=16 --target cortex-m4 --io arena)

set(board ${CMAKE_CURRENT_SOURCE_DIR}/../firmware)
add_executable(quantize main.c ${board}/startup.c)
set_target_properties(quantize PROPERTIES SUFFIX .elf)
target_include_directories(quantize PRIVATE ${board})
target_link_libraries(quantize PRIVATE digits)
target_link_options(quantize PRIVATE "-T${board}/firmware.ld")
