# The native part of the wheel: the command and the shared libraries that it needs.
cmake_minimum_required(VERSION 3.22)
project(onnxcc_wheel NONE)

add_subdirectory(.. onnxcc)
get_target_property(program onnxcc::onnxcc LOCATION)
install(PROGRAMS "${program}" DESTINATION onnxcc/native/bin RENAME onnxcc)
install(CODE "set(program [[${program}]])")
install(CODE [[
  # Every Linux system has these, and they must be the system's own.
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${program}" RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  # A wheel holds no symbolic links, so each library takes the name by which it is looked for.
  set(folder "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/onnxcc/native/lib/onnxcc")
  file(MAKE_DIRECTORY "${folder}")
  foreach(library IN LISTS libraries)
    get_filename_component(name "${library}" NAME)
    file(COPY_FILE "${library}" "${folder}/${name}")
  endforeach()
]])
