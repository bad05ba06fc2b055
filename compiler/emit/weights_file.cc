#include "emit/weights_file.h"

#include <algorithm>
#include <cstring>

#include "ir/program.h"
#include "support/math.h"

namespace onnxcc {
namespace {

constexpr int64_t kMagic = 0x0A57'4343'584E'4E4F;  // "ONNXCCW\n"
constexpr int64_t kVersion = 1;
constexpr int64_t kWordBytes = WeightsFile::kWordBytes;
constexpr int64_t kHeaderWords = 4;
// A smaller weight is not worth the padding that would start it on a cache line.
constexpr int64_t kLeastBytesForLineAlignment = 4 * kCacheLineBytes;

// This hash is part of the format, so it must not change with a library or between runs.
uint64_t Fingerprint(uint64_t hash, std::string_view bytes) {
  const char* const end = bytes.data() + bytes.size();
  for (const char* at = bytes.data(); at < end; at += kWordBytes) {
    uint64_t word = 0;
    std::memcpy(&word, at, end - at < kWordBytes ? end - at : kWordBytes);
    hash = (hash ^ word) * 0x9E37'79B9'7F4A'7C15;
    hash ^= hash >> 32;
  }
  return hash;
}

Tensor WordTensor(const Ints& values) { return Tensor::FromInts(DType::kI64, {std::ssize(values)}, values); }

// The file packs elements that are narrower than a byte.
Tensor AsStored(const Tensor& tensor) {
  if (Bits(tensor.dtype()) >= 8) return tensor;
  return Tensor::FromRaw(DType::kU8, {ByteSize(tensor.dtype(), tensor.size())}, tensor.Raw());
}

}  // namespace

std::vector<std::string_view> WeightsFile::Pieces() const {
  std::vector<std::string_view> pieces(parts.size());
  std::ranges::transform(parts, pieces.begin(), &Tensor::bytes);
  return pieces;
}

WeightsFile LayOutWeights(const std::vector<Program*>& programs) {
  WeightsFile file{.parts = {Tensor()}, .bytes = kHeaderWords * kWordBytes, .fingerprint = kMagic};
  const auto append = [&](const Tensor& part, int64_t alignment) {
    const int64_t offset = RoundUp(file.bytes, alignment);
    if (offset > file.bytes) file.parts.emplace_back(DType::kU8, Ints{offset - file.bytes});
    file.parts.push_back(part);
    file.bytes = offset + std::ssize(part.bytes());
    return offset;
  };
  for (Program* program : programs) {
    for (Buffer& buffer : program->buffers) {
      if (buffer.place != Buffer::kWeights || buffer.bytes == 0) continue;
      const int64_t alignment = buffer.bytes >= kLeastBytesForLineAlignment ? kCacheLineBytes : kWordBytes;
      buffer.offset = append(AsStored(buffer.contents), alignment);
      file.fingerprint = Fingerprint(file.fingerprint, WordTensor({buffer.offset, buffer.bytes}).bytes());
      file.fingerprint = Fingerprint(file.fingerprint, file.parts.back().bytes());
    }
  }
  const auto fingerprint = static_cast<int64_t>(file.fingerprint);
  append(WordTensor({fingerprint}), kWordBytes);
  file.parts[0] = WordTensor({kMagic, kVersion, file.bytes, fingerprint});
  return file;
}

}  // namespace onnxcc
