// From a scalar expression to calls of the runtime's vector functions.
//
// A vector has 32-bit lanes, of floats or of integers. Narrower integers are widened as they are loaded,
// and a bool is a lane of all ones or zeros.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "ir/program.h"

namespace onnxcc {

class Vectorizer {
 public:
  // `lane` is the axis that runs across a vector. Only the first `count` lanes touch memory. With one
  // lane, expressions stay as they are.
  Vectorizer(Expr lane, int lanes, Expr count)
      : lane_(std::move(lane)), lanes_(lanes), count_(std::move(count)) {}

  // Makes `scalar` stand for a vector that exists already.
  void Bind(const Expr& scalar, const Expr& vector) { memo_[scalar] = vector; }
  Expr operator()(const Expr& e) { return lanes_ == 1 ? Substituted(e) : AsVector(Visit(e)); }
  Statement Store(const Expr& element, const Expr& value);

  // Whether something had no vector form. The results are then meaningless.
  bool failed() const { return obstacle_.defined(); }
  std::string obstacle() const;  // The first such thing, in words.
  int gathers() const { return gathers_; }

 private:
  Expr Substituted(const Expr& e) const;
  Expr Visit(const Expr& e);  // Leaves what is the same in all lanes scalar.
  Expr Operation(const Expr& e);
  Expr Conversion(const Expr& e);
  Expr Load(const Expr& element, const Expr& condition);
  Expr AsVector(const Expr& e);
  Expr Call(DType type, std::string_view name, const Exprs& arguments) const;
  Expr Fail(const Expr& e);

  Expr lane_;
  int lanes_;
  Expr count_;
  absl::flat_hash_map<Expr, Expr> memo_;
  Expr obstacle_;
  int gathers_ = 0;
};

// The type of the lanes that hold `type`.
DType LaneType(DType type);

// Combines the lanes of a vector into a scalar.
Expr CombineLanes(Reducer reducer, const Expr& vector);

}  // namespace onnxcc
