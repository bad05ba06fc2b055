cmake_minimum_required(VERSION 3.22)
project(weights_file C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(digits MODEL ../../models/digits_f32/model.onnx OPTIONS --weights file)

add_executable(weights_file main.c)
target_link_libraries(weights_file PRIVATE digits)

get_target_property(weights digits ONNXCC_WEIGHTS)
add_custom_target(copy_weights ALL COMMAND ${CMAKE_COMMAND} -E copy "${weights}" .)
add_dependencies(copy_weights digits)
