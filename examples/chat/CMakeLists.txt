cmake_minimum_required(VERSION 3.22)
project(chat C)

set(EXPORTED "${CMAKE_BINARY_DIR}/exported" CACHE PATH "The folder that export.py wrote")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(onnxcc REQUIRED)
onnxcc_add_model(smollm MODEL "${EXPORTED}/model.onnx" OPTIONS --weights file --last logits:1
                 --state "past_key_values.*=present.*" --dim "sequence_length<=128" --dim "past_sequence_length<=2047")
get_target_property(weights smollm ONNXCC_WEIGHTS)

add_executable(chat main.c tokenizer.c)
target_compile_definitions(chat PRIVATE WEIGHTS="${weights}" VOCABULARY="${EXPORTED}/vocabulary.bin")
target_link_libraries(chat PRIVATE smollm)
