// The passes in order.
#pragma once

#include <functional>
#include <string_view>

#include "driver/compile.h"
#include "target/target.h"

namespace onnxcc {

// The choice of depth-first chains changes no graph, but can be disabled like a pass.
inline constexpr std::string_view kChainsPass = "chains";

// The graph can be printed after this too.
inline constexpr std::string_view kImportPass = "import";

// The passes, in the order in which they first run.
std::vector<std::string> PassNames();

Graph Optimize(Graph graph, const CompileOptions& options, const Target& target, Economy economy,
               std::vector<std::string>& notes);

// Runs `work`, and logs how long it took if the options ask for that.
void Timed(std::string_view name, const CompileOptions& options, const std::function<void()>& work);

}  // namespace onnxcc
