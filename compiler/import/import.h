// ONNX to Graph.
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
  std::map<std::string, int64_t> dims;             // --dim SYM=N
  std::map<std::string, int64_t> dim_bounds;       // --dim 'SYM<=N'
  std::map<std::string, int64_t> dim_floors;       // --dim 'N<=SYM<=M'; 1 unless given
  std::map<std::string, std::string> dim_aliases;  // Dimensions that the graph ties to a bounded one.
  std::map<std::string, Ints> shapes;              // --shape; of a sequence, the shape of its largest element
  std::map<std::string, std::string> constants;    // --const: a .pb or .npy file, or numbers
  std::map<std::string, Tensor> values;            // Like `constants`, already read.
  std::vector<std::string> outputs;                // --outputs
  std::string gradient_of;                         // --grad
  std::vector<std::string> variables;              // --wrt
  Limits limits;                                   // --capacity
  std::vector<std::string> replaceable;            // --replaceable
  std::vector<std::pair<std::string, std::string>> states;  // --state IN=OUT
  std::map<std::string, int64_t> last;                      // --last OUTPUT:AXIS
  bool marks_unspecified = false;  // Elements that an operator leaves unspecified are NaN, and not zero.
  std::vector<std::shared_ptr<const CustomOperator>> custom_operators;
  std::vector<std::shared_ptr<const Backend>> backends;
};

// An ONNX input or output, and the consecutive ports of the Model that carry it.
struct Terminal {
  std::string name;
  size_t first_port = 0;
  size_t port_count = 1;
  std::shared_ptr<const Form> form;  // How it is spread over them.
  std::vector<std::string> keys;     // See Declaration::keys.
};

struct Imported {
  Model model;
  std::vector<Terminal> inputs;  // Without those that became constants.
  std::vector<Terminal> outputs;
  std::map<std::string, Tensor> constants;  // The numeric inputs that did.
  ImportOptions options;                    // Those that it was imported with.
  bool has_unspecified = false;             // See ImportOptions::marks_unspecified.
  std::string calibration_hash;             // Of the samples, if it was quantised after the import.
  std::vector<std::string> notes;  // What the user should know, such as a batch dimension taken as 1.
};

// Throws one Error that lists every blocker, a line each. Advice is indented below its blocker.
Imported Import(const std::filesystem::path& file, const ImportOptions& options);

}  // namespace onnxcc
