cmake_minimum_required(VERSION 3.22)
project(replaceable C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(digits MODEL ../../models/digits_f32/model.onnx OPTIONS --replaceable dense_weight,dense_bias)

add_executable(replaceable main.c)
target_link_libraries(replaceable PRIVATE digits)
