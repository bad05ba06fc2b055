// Renames the tensors of a TFLite subgraph into SSA form.
//
// A subgraph is a list of operators that write numbered tensors, and its variables are written in place. Here
// each write gets a name of its own, and each read takes the latest name, which makes the graph pure:
//
//   h = VAR_HANDLE "v"                         input  v
//   a = READ_VARIABLE h             becomes    a      = READ_VARIABLE v
//   b = ADD a, x                               b      = ADD a, x
//   ASSIGN_VARIABLE h, b                       next_v = ASSIGN_VARIABLE b, v
#pragma once

#include <map>
#include <string>

#include "import/tflite/context.h"

namespace onnxcc::tflite {

// The format's number for an optional operand that is left out.
inline constexpr int32_t kNoTensor = -1;

SourceNode IdentityNode(const std::string& from, const std::string& to);

// Builds the SourceGraph for one use of a subgraph. Each `k` is the number of a tensor in that subgraph.
class SsaBuilder {
 public:
  // The names of a variable's value on entry to the subgraph, and now.
  struct Versions {
    std::string first;
    std::string latest;

    bool WasAssigned() const { return latest != first; }
  };

  // `caller` is null for the main graph. Refuses recursion and deep nesting.
  SsaBuilder(Context& context, int64_t number, const SsaBuilder* caller);

  bool is_main() const { return caller_ == nullptr; }
  const Tensor& TensorAt(int64_t k) const { return TableAt(subgraph.tensors(), k, "tensor"); }
  bool IsWritten(int32_t k) const { return latest_.contains(k); }

  // Returns the name of a tensor's current value. One that nothing has written becomes an initializer.
  std::string Read(int32_t k);
  // Returns a new name for the value that is about to be written to a tensor.
  std::string Write(int32_t k);
  // Appends a node, and names it after its first output.
  void Add(SourceNode node);

  // Sets aside the names of a signature, so that its tensors get them and no others do.
  void Reserve(const Signature& signature);
  // Returns a name for a copy of the output `k`: the one that is still reserved for it, or else one like
  // `name`.
  std::string NameForCopy(int32_t k, const std::string& name);

  // Records the type and scale of `tensor` for the value `name`, or else the obstacle to them.
  void Annotate(const Tensor& tensor, const std::string& name);
  // Adds the type of `tensor` to SourceGraph::declared, and returns it.
  Declaration Declare(const Tensor& tensor, const std::string& name);

  // A handle is a tensor that only names a variable, so it has no value in the SourceGraph.
  bool IsHandle(int32_t k) const { return k >= 0 && TensorAt(k).type() == TensorType::RESOURCE; }
  void BindHandle(int32_t k, size_t variable) { handles_[k] = variable; }
  // The position in Context::variables of the variable that a tensor is, or that it is a handle of.
  size_t VariableOf(int32_t k);
  Versions& VersionsOf(size_t variable);
  const std::map<size_t, Versions>& used_variables() const { return variables_; }

  Context& context;
  const int64_t number;
  const Subgraph& subgraph;
  SourceGraph graph;

 private:
  std::string StoredName(int32_t k) const;
  void AddConstant(int32_t k);

  const SsaBuilder* caller_;
  std::map<int32_t, std::string> latest_;  // The current name of each tensor that is no variable.
  std::map<int32_t, size_t> handles_;
  std::map<size_t, Versions> variables_;
  std::map<int32_t, std::string> reserved_inputs_;  // A name leaves these two when it is used.
  std::map<int32_t, std::string> reserved_outputs_;
};

}  // namespace onnxcc::tflite
