#include "memory/occupancy.h"

#include <algorithm>
#include <bit>

namespace onnxcc {

void ByteRanges::Add(int64_t begin, int64_t end) {
  const auto from =
      std::partition_point(ranges_.begin(), ranges_.end(), [&](Range r) { return r.end < begin; });
  auto to = from;
  for (; to != ranges_.end() && to->begin <= end; ++to) {
    begin = std::min(begin, to->begin);
    end = std::max(end, to->end);
  }
  if (from == to) {
    ranges_.insert(from, {begin, end});
  } else {
    *from = {begin, end};
    ranges_.erase(from + 1, to);
  }
}

int64_t ByteRanges::NextFit(int64_t offset, int64_t bytes) const {
  auto next = std::partition_point(ranges_.begin(), ranges_.end(), [&](Range r) { return r.end <= offset; });
  for (; next != ranges_.end() && next->begin < offset + bytes; ++next) offset = next->end;
  return offset;
}

Occupancy::Occupancy(int times)
    : leaves_(static_cast<int>(std::bit_ceil(static_cast<unsigned>(times)))),
      throughout_(size_t{2} * leaves_),
      sometime_(size_t{2} * leaves_) {}

void Occupancy::Clear() {
  for (ByteRanges& list : throughout_) list.Clear();
  for (ByteRanges& list : sometime_) list.Clear();
}

template <typename Inside, typename Around>
void Occupancy::Walk(int first, int last, Inside inside, Around around) const {
  const int begin = leaves_ + first;
  const int end = leaves_ + last + 1;
  for (int left = begin, right = end; left < right; left /= 2, right /= 2) {
    if (left % 2 == 1) inside(left++);
    if (right % 2 == 1) inside(--right);
  }
  for (int level = 1; (leaves_ >> level) > 0; ++level) {
    const int left = begin >> level;
    const int right = (end - 1) >> level;
    const bool cuts_left = (left << level) != begin;
    const bool cuts_right = ((right + 1) << level) != end;
    if (cuts_left) around(left);
    if (cuts_right && !(cuts_left && left == right)) around(right);
  }
}

void Occupancy::Add(int first, int last, int64_t begin, int64_t end) {
  const auto around = [&](int node) { sometime_[node].Add(begin, end); };
  const auto inside = [&](int node) {
    throughout_[node].Add(begin, end);
    sometime_[node].Add(begin, end);
  };
  Walk(first, last, inside, around);
}

void Occupancy::Collect(int first, int last, std::vector<const ByteRanges*>& lists) const {
  const auto take = [&](const ByteRanges& list) {
    if (!list.empty()) lists.push_back(&list);
  };
  Walk(
      first, last, [&](int node) { take(sometime_[node]); }, [&](int node) { take(throughout_[node]); });
}

}  // namespace onnxcc
