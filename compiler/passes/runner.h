// Runs passes as the user's options say: which of them, and what is printed, timed and verified on the way.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace onnxcc {

struct NamedPass {
  std::string name;
  int level;  // The least optimisation level at which it runs.
  std::function<Graph(const Graph&)> run;
};

struct PassRunner {
  int level = 2;  // 0: only what correctness needs; 1: simplification and fusion too; 2: everything.
  std::vector<std::string> disabled;
  std::vector<std::string> print_after;
  bool time = false;
  bool verify = false;
  std::ostream* log = nullptr;                         // Takes the dumps and timings.
  std::function<void(std::string_view name)> on_step;  // Is told of each step before it starts.

  // `least_level` is the lowest optimisation level at which the pass runs.
  bool Enabled(std::string_view name, int least_level) const;
  // Replaces `graph` by the result of the pass, if that is enabled.
  void Run(std::string_view name, int least_level, Graph& graph,
           const std::function<Graph(const Graph&)>& pass) const;
  // Prints and verifies the graph that a step has made, if asked to.
  void Finish(std::string_view name, const Graph& graph) const;
  // Prints `text()` under the step's name, if asked to.
  void Print(std::string_view name, const std::function<std::string()>& text) const;
  // Runs `work`, and logs how long it took if asked to.
  void Timed(std::string_view name, const std::function<void()>& work) const;
};

}  // namespace onnxcc
