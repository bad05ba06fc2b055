// The elements of a sequence whose length is known when compiling.
//
// Each SequenceInsert gives a new sequence and leaves the old one usable, so a chain of n inserts into
// vectors would copy n * n / 2 elements. The list is therefore a persistent balanced tree with the elements
// at its leaves. An edit copies one path from the root, and shares all the rest:
//
//   old = ((a b) (c d))      old.Inserted(4, e) = ((a b) (c (d e))), in which (a b) is the same node
#pragma once

#include <memory>
#include <vector>

#include "ops/form.h"
#include "ops/operator.h"

namespace onnxcc {

// Building a list refuses items that have no Union() of their forms.
class ItemList {
 public:
  explicit ItemList(const Datums& items);

  int64_t size() const;
  Form element() const;  // The Union() of the items' forms.
  Datums ToVector() const;

  // These take amortised logarithmic time. The position must be in range.
  Datum At(int64_t position) const;
  ItemList Inserted(int64_t position, const Datum& item) const;
  ItemList Erased(int64_t position) const;

  struct Tree;

 private:
  explicit ItemList(std::shared_ptr<const Tree> root) : root_(std::move(root)) {}

  std::shared_ptr<const Tree> root_;  // Null if the list is empty.
};

}  // namespace onnxcc
