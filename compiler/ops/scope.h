// What a formula may ask of the importer.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/annotation.h"
#include "ops/assumptions.h"
#include "ops/limits.h"
#include "ops/math/generator.h"
#include "ops/operator.h"
#include "support/text.h"

namespace onnxcc {

// What all nodes of one import share.
struct WholeModel {
  absl::flat_hash_set<Value> states;  // The inputs that --state feeds.
  bool marks_unspecified = false;     // Whether elements that an operator leaves unspecified are set to NaN.
  bool has_unspecified = false;       // Whether any node leaves such elements.
};

// The importer makes one for each node that it builds.
struct Scope {
  Scope(const Limits& limits, Strings& notes, std::string subject)
      : limits(limits), notes(notes), subject(std::move(subject)) {}
  virtual ~Scope() = default;

  // Builds the graph in the attribute `name` on these inputs, in the current GraphBuilder. Each call builds
  // it anew.
  virtual Outputs Run(std::string_view name, const Datums& arguments) = 0;

  // How many ONNX nodes of the whole model have been built so far.
  virtual int64_t NodesBuilt() const = 0;

  // The size that the file declares for an axis of the node's first output, if that is a number.
  virtual std::optional<int64_t> DeclaredSize(int64_t /*axis*/) const { return std::nullopt; }

  // What the file says about an input or an output of the node, or null.
  virtual const Annotation* InputAnnotation(size_t /*k*/) const { return nullptr; }
  virtual const Annotation* OutputAnnotation(size_t /*k*/) const { return nullptr; }

  // Tells the user something about this node.
  template <typename... Parts>
  void Note(const Parts&... parts) {
    notes.push_back(Cat(subject, ": ", parts...));
  }

  // Makes the node stop the run with kShape unless `condition` holds.
  void Demand(const Expr& condition) { precondition = precondition && condition; }

  const Limits& limits;
  Strings& notes;
  std::string subject;  // Names the node in messages.
  WholeModel* whole_model = nullptr;
  DrawSite site;  // Where the node, and the subgraphs that it runs, draw random numbers.
  Assumptions assumptions;
  int64_t newest_input = 0;        // The greatest serial among the nodes that gave its inputs.
  Expr precondition = Bool(true);  // All that the node has demanded.
};

}  // namespace onnxcc
