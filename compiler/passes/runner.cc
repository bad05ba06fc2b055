#include "passes/runner.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <chrono>
#include <ostream>

#include "ir/text.h"
#include "ir/verify.h"

namespace onnxcc {

bool PassRunner::Enabled(std::string_view name, int least_level) const {
  return level >= least_level && std::ranges::count(disabled, name) == 0;
}

void PassRunner::Run(std::string_view name, int least_level, Graph& graph,
                     const std::function<Graph(const Graph&)>& pass) const {
  if (!Enabled(name, least_level)) return;
  Timed(name, [&] { graph = pass(graph); });
  Finish(name, graph);
}

void PassRunner::Finish(std::string_view name, const Graph& graph) const {
  Print(name, [&] { return onnxcc::Print(graph); });
  if (verify) Verify(graph);
}

void PassRunner::Print(std::string_view name, const std::function<std::string()>& text) const {
  if (log && std::ranges::count(print_after, name) > 0) *log << "# after " << name << "\n" << text();
}

void PassRunner::Timed(std::string_view name, const std::function<void()>& work) const {
  if (on_step) on_step(name);
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  if (time && log) *log << absl::StrFormat("%-14s %9.1f ms\n", std::string(name), elapsed.count());
}

}  // namespace onnxcc
