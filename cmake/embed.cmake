# Puts the text files of runtime/ into the compiler, so that it is one program with nothing to find at run time.
# Included, this file defines onnxcc_embed_runtime(); run as a script, it writes the source.
if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB_RECURSE paths RELATIVE "${FOLDER}" "${FOLDER}/*")
  set(entries "")
  foreach(path IN LISTS paths)
    file(READ "${FOLDER}/${path}" text)
    string(APPEND entries "      {\"${path}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE "${OUTPUT}" "#include \"support/runtime_files.h\"

std::vector<onnxcc::EmbeddedFile> onnxcc::RuntimeFiles() {
  return {
${entries}  };
}
")
  return()
endif()

function(onnxcc_embed_runtime target)
  set(folder "${PROJECT_SOURCE_DIR}/runtime")
  set(output "${CMAKE_CURRENT_BINARY_DIR}/embedded_runtime.cc")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${folder}/*")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${folder}" "-DOUTPUT=${output}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS ${files} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    COMMENT "Embedding runtime/"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()
