// Builds the calls of outside code, for custom operators and for the regions of back ends.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "import/frame.h"
#include "import/partition.h"

namespace onnxcc {

class CallBuilder {
 public:
  // A builder for the reference graph: only a custom operator for which we have no formula becomes a call.
  CallBuilder(const Source& source, const ImportOptions& options) : source_(source), options_(options) {}

  // A builder for the graph that is compiled: every custom operator and every region becomes a call.
  // FoldRegions() must have put `regions` into `source`.
  CallBuilder(const Source& source, const ImportOptions& options, std::vector<Region> regions)
      : source_(source), options_(options), regions_(std::move(regions)), prefers_formulas_(false) {}

  // Whether the node is a region or a custom operator.
  bool Claims(const SourceNode& node) const { return node.region || CustomFor(node); }

  // Builds a node that it claims. `own` builds the node from our formulas, which tells the types of its
  // outputs.
  Outputs Build(const SourceNode& node, const Frame::Attributes& attributes, const Frame& frame,
                const std::function<Outputs()>& own);

  // The glue and the files for the calls so far.
  Outside& outside() { return outside_; }

 private:
  enum class Layout : uint8_t { kAsInModel, kChannelsLast };

  const CustomOperator* CustomFor(const SourceNode& node) const;
  Values Call(Site site, const std::function<Glue(Site&)>& bind, Layout layout, const Frame& frame);
  std::string Register(Glue glue);

  const Source& source_;
  const ImportOptions& options_;
  std::vector<Region> regions_;
  bool prefers_formulas_ = true;
  Outside outside_;
};

// Refuses a custom operator that names nothing in the model.
void CheckCustomOperators(const Source& source, const ImportOptions& options);

}  // namespace onnxcc
