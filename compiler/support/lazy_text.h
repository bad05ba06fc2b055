// Text of which some pieces are made only when they are written, one at a time. The weights of a large model
// would take gigabytes as one string.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxcc {

class LazyText {
 public:
  void Append(std::string text) {
    pieces_.emplace_back([text = std::move(text)] { return text; });
  }
  void Append(std::function<std::string()> make) { pieces_.push_back(std::move(make)); }
  void Append(const LazyText& more) {
    pieces_.insert(pieces_.end(), more.pieces_.begin(), more.pieces_.end());
  }

  bool empty() const { return pieces_.empty(); }

  // Stops at the first piece for which `write` returns false, and then returns false too.
  bool WriteTo(const std::function<bool(std::string_view)>& write) const {
    for (const auto& make : pieces_) {
      if (!write(make())) return false;
    }
    return true;
  }

  std::string Whole() const {
    std::string whole;
    for (const auto& make : pieces_) whole += make();
    return whole;
  }

 private:
  std::vector<std::function<std::string()>> pieces_;
};

}  // namespace onnxcc
