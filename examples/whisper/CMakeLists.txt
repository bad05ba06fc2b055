cmake_minimum_required(VERSION 3.22)
project(whisper C)

set(EXPORTED "${CMAKE_BINARY_DIR}/exported" CACHE PATH "The folder that export.py wrote")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(onnxcc REQUIRED)
onnxcc_add_model(encoder MODEL "${EXPORTED}/encoder_model.onnx" OPTIONS --weights file)
onnxcc_add_model(decoder MODEL "${EXPORTED}/decoder_model_merged.onnx" OPTIONS --weights file --last logits:1
                 --state "past_key_values.*=present.*" --dim encoder_sequence_length=1500
                 --dim "decoder_sequence_length<=4" --dim "past_decoder_sequence_length<=447")
get_target_property(encoder_weights encoder ONNXCC_WEIGHTS)
get_target_property(decoder_weights decoder ONNXCC_WEIGHTS)

add_executable(whisper main.c)
target_compile_definitions(whisper PRIVATE ENCODER_WEIGHTS="${encoder_weights}" DECODER_WEIGHTS="${decoder_weights}")
target_link_libraries(whisper PRIVATE encoder decoder)
