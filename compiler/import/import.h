// Turns an ONNX or TFLite file into a Model: a Graph and its signature. Import() takes these steps:
//
//   read.h        The file becomes the plain structs of source.h, through onnx/ or tflite/.
//   arrange.h     The nodes are sorted, and those that no output needs are dropped.
//   pipeline.h    Dimensions that follow from others get their bounds, and states are paired.
//   translate.h   Inputs become parameters and outputs become ports.
//   walker.h      In between, each node is handed to its formula in ops/.
//
// If open dimensions stop the import, proposal.h works out a command that settles them.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/model.h"
#include "ops/limits.h"

namespace onnxcc {

struct Backend;
struct CustomOperator;
struct Form;

inline constexpr int kNewestOpset = 29;

struct ImportOptions {
  std::map<std::string, int64_t> dims;        // --dim SYM=N
  std::map<std::string, int64_t> dim_bounds;  // --dim 'SYM<=N'
  std::map<std::string, int64_t> dim_floors;  // --dim 'N<=SYM<=M'. A floor that is not given is 1.
  // Maps a dimension to another that it must equal. No option sets this: the importer infers it.
  std::map<std::string, std::string> dim_aliases;
  std::map<std::string, Ints> shapes;            // --shape. A sequence takes that of its largest element.
  std::map<std::string, std::string> constants;  // --const, with a .pb or .npy file or with numbers
  std::map<std::string, Tensor> values;          // Further constant inputs, which are already read.
  std::vector<std::string> outputs;              // --outputs
  std::string gradient_of;                       // --grad
  std::vector<std::string> variables;            // --wrt
  Limits limits;                                 // --capacity
  std::vector<std::string> replaceable;          // --replaceable
  std::vector<std::pair<std::string, std::string>> states;  // --state IN=OUT
  std::map<std::string, int64_t> last;                      // --last OUTPUT:AXIS
  bool marks_unspecified = false;  // Elements that an operator leaves unspecified become NaN, and not zero.
  std::vector<std::shared_ptr<const CustomOperator>> custom_operators;  // --custom-op
  std::vector<std::shared_ptr<const Backend>> backends;                 // --backend

  bool FixesOrBounds(const std::string& dim) const { return dims.contains(dim) || dim_bounds.contains(dim); }
};

// An input or output of the file, and the consecutive ports of the Model that carry it. A plain tensor takes
// one port. A sequence takes at least two: its length and its elements.
struct Terminal {
  std::string name;
  size_t first_port = 0;
  size_t port_count = 1;
  std::shared_ptr<const Form> form;  // How the value is spread over the ports.
  std::vector<std::string> keys;     // See Declaration::keys.
};

struct Imported {
  Model model;
  std::vector<Terminal> inputs;  // Inputs that became constants are not listed.
  std::vector<Terminal> outputs;
  std::map<std::string, Tensor> constants;  // The numeric inputs that became constants.
  ImportOptions options;                    // The given options, with the bounds that were inferred.
  bool has_unspecified = false;             // See ImportOptions::marks_unspecified.
  std::string calibration_hash;    // The hash of the samples, if the model was quantised after the import.
  std::vector<std::string> notes;  // What the user should know, such as a batch dimension taken as 1.
};

// Throws one Error that lists every blocker, a line each. Advice is indented below its blocker.
Imported Import(const std::filesystem::path& file, const ImportOptions& options);

}  // namespace onnxcc
