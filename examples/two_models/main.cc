// The generated code keeps nothing between calls. So models can take turns in one arena, and one model can
// run on several threads, each with an arena of its own.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <future>

#include "exact.h"
#include "small.h"

namespace {

union Arena {
  exact_arena_t exact;
  small_arena_t small;
};

// Eight rows, with a bit for each pixel.
constexpr uint64_t kZero = 0x183C242424243C18;
constexpr uint64_t kOne = 0x1818181818181818;

// Returns the digit that the model sees, or -1 after an error.
int Classify(decltype(exact_run) model, Arena& arena, uint64_t drawing) {
  std::array<float, 64> image{};
  for (size_t pixel = 0; pixel < image.size(); ++pixel)
    image[pixel] = static_cast<float>(drawing >> (63 - pixel) & 1);
  std::array<float, 10> scores{};
  if (model(&arena, image.data(), scores.data()) != 0) return -1;
  return static_cast<int>(std::max_element(scores.begin(), scores.end()) - scores.begin());
}

int ClassifyInOwnArena(uint64_t drawing) {
  Arena arena;
  return Classify(exact_run, arena, drawing);
}

}  // namespace

int main() {
  static Arena shared;
  const int exact = Classify(exact_run, shared, kZero);
  const int small = Classify(small_run, shared, kZero);
  std::printf("one arena: the float model sees %d and the int8 model sees %d\n", exact, small);

  std::future<int> first = std::async(std::launch::async, ClassifyInOwnArena, kZero);
  std::future<int> second = std::async(std::launch::async, ClassifyInOwnArena, kOne);
  std::printf("two threads: one sees %d and the other sees %d\n", first.get(), second.get());
}
