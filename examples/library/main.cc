// Calls the compiler as a library, and prints the header that it makes of a model.
#include <onnxcc/onnxcc.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: print_header MODEL.onnx\n";
    return 2;
  }
  onnxcc::api::Options options;
  options.name = "net";
  options.target = "cortex-m4";
  options.io_in_arena = true;
  const onnxcc::api::Result result = onnxcc::api::Compile(argv[1], options);
  if (!result.ok()) {
    std::cerr << result.error << "\n";
    return static_cast<int>(result.status);
  }
  std::cerr << result.summary.arena_bytes << " bytes of RAM\n";
  std::cout << result.header;
}
