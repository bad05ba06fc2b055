cmake_minimum_required(VERSION 3.22)
project(two_models C CXX)

find_package(onnxcc REQUIRED)
onnxcc_add_model(exact MODEL ../../models/digits_f32/model.onnx)
onnxcc_add_model(small MODEL ../../models/digits_int8/model.onnx)

find_package(Threads REQUIRED)
add_executable(two_models main.cc)
target_compile_features(two_models PRIVATE cxx_std_17)
target_link_libraries(two_models PRIVATE exact small Threads::Threads)
