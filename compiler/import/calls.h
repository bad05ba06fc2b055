// Building calls to outside code, for custom operators and for the regions of back ends.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "import/partition.h"

namespace onnxcc {

class CallBuilder {
 public:
  // With `prefer_own`, only what we cannot compute ourselves becomes a call.
  CallBuilder(const Source& source, const ImportOptions& options, std::vector<Region> regions,
              bool prefer_own)
      : source_(source), options_(options), regions_(std::move(regions)), prefer_own_(prefer_own) {}

  bool Claims(const SourceNode& node) const { return RegionNumber(node) || CustomFor(node); }

  // For a node that it claims. `own` builds the node as if there were no outside code.
  Outputs Build(const SourceNode& node, const Frame::Attributes& attributes, const Frame& frame,
                const std::function<Outputs()>& own);

  Outside& outside() { return outside_; }

 private:
  const CustomOperator* CustomFor(const SourceNode& node) const;
  Values Call(Site site, const std::function<Glue(Site&)>& bind, bool channels_last, const Frame& frame);
  std::string Register(Glue glue);

  const Source& source_;
  const ImportOptions& options_;
  std::vector<Region> regions_;
  bool prefer_own_;
  Outside outside_;
};

// Refuses a custom operator that names nothing in the model.
void CheckCustomOperators(const Source& source, const ImportOptions& options);

}  // namespace onnxcc
