# `cmake --install` and `cpack`: the command, the CMake package, the C++ library and the manual.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The C++ library is one archive of every layer but cli/. It links what they link, except each other and
# CLI11, which is only headers.
get_property(layers GLOBAL PROPERTY ONNXCC_LAYERS)
list(REMOVE_ITEM layers onnxcc_cli)
add_library(onnxcc_library STATIC)
foreach(layer IN LISTS layers)
  target_sources(onnxcc_library PRIVATE $<TARGET_OBJECTS:${layer}>)
  get_target_property(needed ${layer} LINK_LIBRARIES)
  list(FILTER needed EXCLUDE REGEX "^onnxcc_|^CLI11")
  target_link_libraries(onnxcc_library PRIVATE ${needed})
endforeach()
set_target_properties(onnxcc_library PROPERTIES OUTPUT_NAME onnxcc EXPORT_NAME api LINKER_LANGUAGE CXX)
target_compile_features(onnxcc_library INTERFACE cxx_std_17)
set_target_properties(onnxcc PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS onnxcc)
install(TARGETS onnxcc_library EXPORT onnxccTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/ TYPE INCLUDE)
# In the layout of the repository, so that the links and the commands of the manual work.
install(DIRECTORY docs examples models TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)

# The CMake package lies under share/ and accepts any architecture, so that a cross build finds it too.
set(package "${CMAKE_INSTALL_DATADIR}/cmake/onnxcc")
configure_package_config_file(cmake/onnxccConfig.cmake.in package/onnxccConfig.cmake
                              INSTALL_DESTINATION "${package}" PATH_VARS CMAKE_INSTALL_BINDIR)
write_basic_package_version_file(package/onnxccConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package}")
install(FILES cmake/onnxcc_add_model.cmake third_party/libraries.cmake DESTINATION "${package}")
install(EXPORT onnxccTargets NAMESPACE onnxcc:: DESTINATION "${package}")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The onnxcc authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gcc-arm-none-eabi, libnewlib-arm-none-eabi, clang, qemu-system-arm")
set(CPACK_PACKAGE_DESCRIPTION "Turns a neural network into one C99 source and header that need no runtime and no heap.")
include(CPack)
