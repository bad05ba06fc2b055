cmake_minimum_required(VERSION 3.22)
project(sliding_window C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(window MODEL model.onnx)
onnxcc_add_model(stream MODEL model.onnx OPTIONS --stream samples:2=64)

add_executable(sliding_window main.c)
target_link_libraries(sliding_window PRIVATE window stream)
