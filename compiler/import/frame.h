// The symbol table of the walk: what each name of a source graph stands for in the Graph that is being built.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "import/source.h"
#include "ops/math/generator.h"

namespace onnxcc {

// The names that one use of a graph defines. A subgraph also sees those of its outer frames; a function sees
// none.
struct Frame {
  // An attribute as a node sees it. If it is a graph, that may capture the names of `frame`.
  struct BoundAttribute {
    const SourceAttribute* attribute;
    const Frame* frame;
  };
  using Attributes = std::map<std::string, BoundAttribute, std::less<>>;

  const Opsets* opsets;
  const Attributes* arguments = nullptr;  // The attributes of the enclosing function's call.
  const Frame* outer = nullptr;
  int depth = 0;                       // How many subgraphs and function calls lie around it.
  DrawSite site;                       // Makes the random operators here draw other numbers than elsewhere.
  const SourceGraph* graph = nullptr;  // Walker::Walk() sets this.
  int nested_cases = 0;                // How many Ifs the lookahead has put around the current node.
  // A value that could not be built is empty. Its users are skipped, so that one fault gives one message.
  std::unordered_map<std::string, std::optional<Datum>> values;

  // `name` must be defined here or in an outer frame.
  const std::optional<Datum>& Find(const std::string& name) const;
  // The same for a plain tensor. The result is undefined for any other value, and for the empty name.
  Value TensorNamed(const std::string& name) const;
};

}  // namespace onnxcc
