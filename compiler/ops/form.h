// How any ONNX value is laid out as tensors of fixed shape, its parts. A value needs that to leave a branch,
// to go round a loop, to sit in a sequence and to cross the C signature.
//
//   Value                  Parts
//   tensor of fixed shape  the tensor
//   tensor that varies     its elements, at the start of a vector that fits the largest; then its shape
//   strings                like a u8 tensor, with a last axis along which each string is padded with zeros
//   sequence               its length; then the parts of an element, each with one more leading axis
//   optional               like a sequence of at most one element
//
// So a sequence of up to 4 tensors f32[2, <=8] has the parts i64[], f32[4, 16] and i64[4, 2].
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxcc {

// One dimension of a Form.
struct Extent {
  Expr size;  // Undefined where it varies.
  int64_t bound = 0;
  bool operator==(const Extent&) const = default;
};
inline Extent Fixed(const Expr& size) { return {size, size.range().max}; }

// The type of an ONNX value, with the capacities that its parts need.
struct Form {
  // kNothing is the element of a container that is always empty.
  enum Kind : uint8_t { kNothing, kTensor, kStrings, kSequence, kOptional };

  Kind kind = kNothing;
  DType dtype = DType::kU8;
  std::vector<Extent> dims;
  int64_t capacity = 0;      // The elements of a container, or the bytes of a string.
  bool mixed_ranks = false;  // Whether the rank varies. A shorter shape is then padded with -1.
  std::vector<Form> inside;  // A container's element.

  bool IsContainer() const { return kind == kSequence || kind == kOptional; }
  const Form& element() const { return inside[0]; }
  bool Varies() const;       // Whether any dimension does.
  Shape FixedShape() const;  // A dimension that varies is undefined.
  Ints Bounds() const;
  std::string Text() const;  // "sequence of f32[2, <=8]"
  bool operator==(const Form& other) const = default;
};

Form Container(Form::Kind kind, Form element, int64_t capacity);
Form TensorForm(Value x);

struct FormPart {
  TensorType type;
  std::string suffix;  // Follows the value's name in the C signature.
  std::string note;    // Describes the part in the generated header.
  bool is_text = false;
};
std::vector<FormPart> PartsOf(const Form& form);

// The least form that holds the values of both. Refuses different kinds and element types.
Form Union(const Form& a, const Form& b);

// A run-time size that is defined inside a branch or a loop body cannot be named outside it. Take a Moment()
// before building the region. SeenFrom() then makes each dimension vary that uses a size defined since.
Expr Moment();
Form SeenFrom(Form form, const Expr& moment);

// Given `after`, a Union() of `before` and another form, lets `choose` replace each capacity that has grown.
// `kind` says what the capacity counts: a dimension (kTensor), bytes (kStrings) or elements (kSequence).
using Growth = std::function<int64_t(Form::Kind kind, int64_t before, int64_t after)>;
Form Regrown(const Form& before, Form after, const Growth& choose);

// `x` cut to `size` along an axis, or padded with zeros.
Value Resized(Value x, int64_t axis, const Expr& size);
// `rows` with `row` written at `position` of its first axis.
Value WithRow(Value rows, const Expr& position, Value row);

// The parts of the same value in a form that is more general, or has other capacities. A value that does not
// fit stops the run with kSize.
Values Repack(const Values& parts, const Form& from, const Form& to);

}  // namespace onnxcc
