cmake_minimum_required(VERSION 3.22)
project(camera C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(finder MODEL model.onnx
                 OPTIONS --input image,type=u8,layout=nhwc,mean=124/116/104,std=58/57/57,rows=2
                         --target cortex-m4 --optimize ram)

set(board ${CMAKE_CURRENT_SOURCE_DIR}/../firmware)
add_executable(camera main.c ${board}/startup.c)
set_target_properties(camera PROPERTIES SUFFIX .elf)
target_include_directories(camera PRIVATE ${board})
target_link_libraries(camera PRIVATE finder)
target_link_options(camera PRIVATE "-T${board}/firmware.ld")
