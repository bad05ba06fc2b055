// Hashes that are the same on every machine and in every run (XXH3). They tell accidents apart, not
// forgeries.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace onnxcc {

uint64_t Hash64(std::string_view bytes, uint64_t seed = 0);

// The 128-bit hash of bytes that arrive in pieces.
class Hasher {
 public:
  Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;
  ~Hasher();

  void Add(std::string_view bytes);
  // As 32 hexadecimal digits, like those that `xxhsum -H2` prints.
  std::string Hex() const;

 private:
  XXH3_state_s* state_;
};

// Hasher::Hex() of bytes that are in one piece.
std::string HexHash(std::string_view bytes);

}  // namespace onnxcc
