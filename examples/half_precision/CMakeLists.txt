cmake_minimum_required(VERSION 3.22)
project(half_precision C)

find_package(onnxcc REQUIRED)
set(model ../../models/digits_f32/model.onnx)
onnxcc_add_model(full MODEL ${model})
onnxcc_add_model(half MODEL ${model} OPTIONS --weight-type f16 --activation-type f16 --keep-f32 conv1_weight)

add_executable(half_precision main.c)
target_link_libraries(half_precision PRIVATE full half)
