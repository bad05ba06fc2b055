# onnxcc_add_model(NAME MODEL FILE [OPTIONS ...] [DEPENDS ...])
#
# Adds the static library NAME, whose users can include NAME.h. OPTIONS go to `onnxcc compile`. The code is
# made again when the model, the options, the compiler or a file in DEPENDS changes. Paths start at the
# current source folder. With `--weights file`, the target property ONNXCC_WEIGHTS names that file.
function(onnxcc_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" MODEL "OPTIONS;DEPENDS")
  if(NOT arg_MODEL OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: onnxcc_add_model(NAME MODEL FILE [OPTIONS ...] [DEPENDS ...])")
  endif()
  if(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "onnxcc_add_model makes C code: add C to the languages of your project()")
  endif()
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  get_target_property(program onnxcc::onnxcc LOCATION)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/onnxcc_models/${name}")

  # Exporters name a model's external weights after it.
  foreach(weights "${model}.data" "${model}_data")
    if(EXISTS "${weights}")
      list(APPEND arg_DEPENDS "${weights}")
    endif()
  endforeach()
  # Choose a default target; a --target among OPTIONS comes later and wins. The command's own default, `host`,
  # would mean the machine that builds, and needs C flags that a project can forget. `x86` needs none, because
  # it picks its kernels when it runs, but only gcc and clang can compile it.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8
     AND CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT CMAKE_C_SIMULATE_ID STREQUAL MSVC)
    list(PREPEND arg_OPTIONS --target x86)
  elseif(CMAKE_CROSSCOMPILING)
    list(PREPEND arg_OPTIONS --target generic)
  endif()
  # Not every generator notices a changed command, but each notices a changed file.
  file(GENERATE OUTPUT "${folder}/options.txt" CONTENT "${model};${arg_OPTIONS}\n")

  set(weights_file "")
  if("${arg_OPTIONS}" MATCHES ".*--weights[;=]([a-z]+)" AND CMAKE_MATCH_1 STREQUAL "file")
    set(weights_file "${folder}/${name}.weights")
  endif()

  add_custom_command(
    OUTPUT "${folder}/${name}.c" "${folder}/${name}.h" ${weights_file}
    COMMAND "${program}" compile "${model}" -o "${folder}/${name}.c" ${arg_OPTIONS}
    DEPENDS "${model}" "${program}" "${folder}/options.txt" ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling ${arg_MODEL} to C"
    VERBATIM)
  add_library(${name} STATIC "${folder}/${name}.c" "${folder}/${name}.h")
  add_dependencies(${name} onnxcc::onnxcc)
  set_target_properties(${name} PROPERTIES ONNXCC_WEIGHTS "${weights_file}")
  target_include_directories(${name} PUBLIC "${folder}")
  if(UNIX OR CMAKE_C_COMPILER_ID STREQUAL GNU)
    target_link_libraries(${name} PUBLIC m)
  endif()
endfunction()
