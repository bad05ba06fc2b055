# One library per folder. Each names the layers that it may include.
function(onnxcc_layer name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(onnxcc_${name} STATIC ${sources})
  target_include_directories(onnxcc_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
  target_link_libraries(onnxcc_${name} PUBLIC ${ARGN})
endfunction()

onnxcc_layer(support absl::strings absl::str_format absl::flat_hash_map absl::flat_hash_set)
onnxcc_layer(memory onnxcc_support)
onnxcc_embed_runtime(onnxcc_support)
onnxcc_layer(ir onnxcc_support)
onnxcc_layer(ops onnxcc_ir)
