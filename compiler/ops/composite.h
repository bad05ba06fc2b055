// Sequences, optionals and strings, which exist only while importing: the graph holds their parts.
#pragma once

#include <optional>
#include <vector>

#include "ops/form.h"
#include "ops/item_list.h"
#include "ops/operator.h"

namespace onnxcc {

// A container is either packed, with its elements in the rows of `parts`, or listed, with them in `items`.
// A listed one has a length that is known when compiling, and costs nothing in the generated code.
struct Composite {
  Form form;
  Values parts;
  std::optional<ItemList> items;
};

Form FormOf(const Datum& x);
bool IsSequence(const Datum& x);
bool IsOptional(const Datum& x);

// The parts of `x` in `form`, which must be at least as general as its own.
Values Pack(const Datum& x, const Form& form);
// The inverse of Pack(). Dimensions that vary become run-time sizes.
Datum Unpack(const Values& parts, const Form& form);

// The same for several values, whose parts follow one another.
Values Pack(const Datums& all, const std::vector<Form>& forms);
Datums Unpack(const Values& parts, const std::vector<Form>& forms);

// A listed sequence or optional.
Datum Listed(Form::Kind kind, const Datums& items);
Datum ListedFrom(Form::Kind kind, ItemList items);
// The number of elements in a sequence or an optional.
Expr LengthOf(const Datum& container);
// Unless `position` is within the length, the run stops with kIndex.
Datum ElementAt(const Datum& container, const Expr& position);
Datum ValueOfOptional(const Datum& optional);

// `x`, but the run stops with `error` unless `condition` holds.
Datum CheckedDatum(const Datum& x, const Expr& condition, RunError error);

}  // namespace onnxcc
