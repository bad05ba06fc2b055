// From a scalar expression to calls of the runtime's vector functions. With 8 lanes along `i`:
//
//   x[i] * s + acc    becomes    f32x8_fma(f32x8_load(&x[0]), f32x8_splat(s), acc)
//
// A vector has 32-bit lanes, of floats or of integers. Narrower integers are widened as they are loaded,
// and a bool is a lane of all ones or zeros. A vector of f64 or i64 has as many lanes, in two registers.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "ir/program.h"
#include "lower/nest.h"

namespace onnxcc {

class Vectorizer {
 public:
  // `lane` is the axis that runs across a vector. Only the first `count` lanes touch memory. With one
  // lane, expressions stay as they are.
  Vectorizer(const KernelContext& context, Expr lane, int lanes, Expr count)
      : context_(context), lane_(std::move(lane)), lanes_(lanes), count_(std::move(count)) {}

  // Makes `scalar` stand for a vector that exists already.
  void Bind(const Expr& scalar, const Expr& vector) { memo_[scalar] = vector; }
  // The vector of `e` in all lanes.
  Expr operator()(const Expr& e) { return lanes_ == 1 ? Substituted(e) : AsVector(Visit(e)); }
  Statement Store(const Expr& element, const Expr& value);
  // Stores two or four values for each lane side by side, the first of them at `element`.
  Statements StoreInterleaved(const Expr& element, const Exprs& values);

  // Whether something had no vector form. The results are then meaningless.
  bool failed() const { return obstacle_.defined(); }
  std::string obstacle() const;             // The first such thing, in words.
  int gathers() const { return gathers_; }  // The loads that go lane by lane.

 private:
  static constexpr DType kF32 = DType::kF32;
  static constexpr DType kI32 = DType::kI32;

  // The lanes in [begin, end) in which `irregular` holds, provided that `uniform` does.
  struct ActiveLanes {
    Expr begin;
    Expr end;
    Expr uniform;    // It is the same in all lanes.
    Expr irregular;  // It differs by lane, and is no range of them.
  };

  Expr Substituted(const Expr& e) const;
  bool Varies(const Expr& e) const;
  // Leaves what is the same in all lanes scalar. AsVector broadcasts that.
  Expr Visit(const Expr& e);
  Expr AsVector(const Expr& e);
  Expr Call(DType type, std::string_view name, const Exprs& arguments) const;
  Expr Fail(const Expr& e);

  Expr Operation(const Expr& e);
  std::optional<Expr> MultiplyAdd(const Expr& e);
  Expr Conversion(const Expr& e);
  Expr IntegerConversion(DType to, const Expr& from, Expr vector);
  Expr FloatToInteger(DType to, const Expr& vector);

  ActiveLanes LanesWhere(const Expr& condition) const;
  Expr Load(const Expr& element, const Expr& condition);
  Expr Gather(const Expr& element, const Expr& mask);
  Expr ValueToStore(DType type, const Expr& value);
  Statement StoreVector(const Expr& address, Expr vector, const Expr& count) const;

  const KernelContext& context_;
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
