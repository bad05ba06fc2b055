// What a caller sees of the generated pair, as data: its functions, where each port lives, and the error
// codes. It is built once. The header, the source, the self-test, the harness of `verify` and, through the
// JSON report, the Python package all read it, so none of them knows which option adds which parameter.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "emit/ports.h"
#include "ir/graph.h"
#include "support/text.h"

namespace onnxcc {

struct Unit;

struct CParameter {
  enum Role : uint8_t {
    kArena,
    kWeights,
    kWeightsBytes,
    kPrepared,
    kState,
    kSize,
    kInput,
    kRowReader,  // The callback that stands in for an input that arrives by rows.
    kContext,    // The pointer that is passed to that callback.
    kOutput,
    kReplaceable,
    kSeed,
    kRoom,  // The memory of the self-test.
  };

  Role role;
  std::string type;  // It ends in a space or a star, so the name can follow directly.
  std::string name;
  size_t index = 0;  // Which arena, size, port or replaceable weight.

  // In the source, a name that comes from the model gets a prefix, which keeps it apart from the runtime's.
  std::string SourceName() const;
};

struct CFunction {
  std::string result;  // The return type, spelled like CParameter::type.
  std::string name;
  std::vector<CParameter> parameters;

  bool ReturnsStatus() const { return result == "int "; }
  // They differ in the names of the parameters, and neither ends with a semicolon.
  std::string HeaderPrototype() const;
  std::string SourcePrototype() const;
  // For the header: a blank line, `comment`, and the prototype.
  std::string Declaration(std::string_view comment) const;
  // A call, with the C expression that `argument` gives for each parameter.
  std::string Call(const std::function<std::string(const CParameter&)>& argument) const;
};

// Where the caller puts an input or finds an output.
struct PortPlace {
  enum Kind : uint8_t { kParameter, kInState, kInArena, kByRows };

  std::string name;  // The port's name as a C identifier.
  Kind kind = kParameter;
  // The identifier through which C reaches the port. By `kind`, that is the parameter in the source, the
  // member of NAME_state_t, the accessor function, or the type of the callback that gives its rows.
  std::string access;
  int arena = 0;         // Only for kInArena, like the offset.
  int64_t offset = 0;    // In bytes.
  int64_t row_axis = 0;  // Only for kByRows.
};

struct ErrorCode {
  std::string macro;
  int code;
  std::string meaning;
};

struct Signature {
  Strings sizes;  // The C names of the run-time sizes.
  // The sizes that are lengths of caches. The state starts with them, as int32_t, and the caller passes none.
  std::vector<size_t> lengths;
  std::vector<PortPlace> inputs;
  std::vector<PortPlace> outputs;
  Strings replaceable;  // The C names of the replaceable weights.

  CFunction run;
  // Each of these exists only where an option asks for it.
  std::optional<CFunction> check_weights;
  std::optional<CFunction> prepare;
  std::vector<CFunction> initial;  // One for each replaceable weight. It gives the value in the model.
  std::optional<CFunction> reset;
  std::optional<CFunction> seed;
  std::optional<CFunction> selftest;

  std::vector<ErrorCode> errors;  // Those of a run, then that of the self-test if there is one.

  const PortPlace& PlaceOf(const ModelPort& port) const {
    return (port.is_input ? inputs : outputs)[port.index];
  }
  const std::string& ErrorMacro(RunError error) const { return errors[static_cast<int>(error) - 1].macro; }
};

// It reads all of `unit` but the signature. Refuses a pool whose parameter would have the name of a port.
Signature DescribeSignature(const Unit& unit);

}  // namespace onnxcc
