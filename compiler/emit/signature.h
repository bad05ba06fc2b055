// The functions of the pair and their parameters, which the header and the source must agree on.
#pragma once

#include <string>
#include <vector>

#include "emit/emit.h"

namespace onnxcc {

// The C names of what the caller passes. A state's member is named after its input.
struct PortNames {
  explicit PortNames(const Model& model);

  std::vector<std::string> sizes;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> replaceable;
};

// With `own_names`, parameters get a prefix that keeps them apart from everything in the source file.
struct Signature : PortNames {
  explicit Signature(const Unit& unit) : PortNames(unit.model), unit(unit) {}

  // Of NAME_run, or of a function like it whose name ends otherwise.
  std::string Prototype(bool own_names, std::string_view ending = "_run") const;
  std::string Prepare(bool own_names) const;
  std::string Initial(size_t k) const;  // Of replaceable weight k.
  std::string Reset() const;
  std::string Seed() const;
  std::string CheckWeights() const;
  std::string SelfTest() const;

  // The member of NAME_state_t that holds a port, or nothing.
  std::string StateMember(bool input, size_t port) const;
  // The names of the parameters that NAME_run, NAME_prepare and NAME_selftest all start with.
  std::vector<std::string> LeadingArguments() const;
  // The names of all parameters of NAME_run, as the source has them.
  std::vector<std::string> RunArguments() const;

  const Unit& unit;
};

// The part of the NAME_ERR_ macro after the prefix.
std::string ErrorName(RunError error);

// An array of that size, as a member of a struct.
std::string Member(DType type, const std::string& name, int64_t bytes);

}  // namespace onnxcc
