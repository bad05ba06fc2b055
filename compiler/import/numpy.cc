// A .npy file is the magic "\x93NUMPY", two bytes of version, the length of a header, the header, and the
// elements. The header is a Python dictionary, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2,
// 3)}. A .npz file is a zip archive of .npy files.
#include "import/numpy.h"

#include <zip.h>

#include <algorithm>
#include <memory>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include "import/blockers.h"
#include "import/files.h"
#include "import/source.h"
#include "ops/text/unicode.h"
#include "support/files.h"

namespace onnxcc {
namespace {

std::string_view Span(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) Invalid("it is truncated");
  return bytes.substr(offset, size);
}

uint64_t LittleEndian(std::string_view bytes, uint64_t offset, int size) {
  const std::string_view field = Span(bytes, offset, size);
  uint64_t value = 0;
  for (int k = 0; k < size; ++k) value |= uint64_t{static_cast<uint8_t>(field[k])} << (8 * k);
  return value;
}

// The value of `key` in the header, without its opening quote or bracket, and up to the first of `ends`.
std::string Entry(std::string_view header, std::string_view key, std::string_view ends) {
  const size_t colon = header.find(':', header.find(key));
  const size_t begin = colon == std::string_view::npos ? colon : header.find_first_not_of(" '\"(", colon + 1);
  const size_t end = header.find_first_of(ends, begin);
  if (end == std::string_view::npos) Invalid("its header has no ", key);
  return std::string(header.substr(begin, end - begin));
}

Ints ParseShape(const std::string& text) {
  Ints dims;
  for (const absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &dims.emplace_back())) Invalid("its shape (", text, ") cannot be read");
  }
  if (dims.size() > kMaxTensorRank) Unsupported("its rank is above ", kMaxTensorRank);
  return dims;
}

std::string FromColumnMajor(std::string_view bytes, const Ints& dims, int64_t width) {
  const int64_t count = ElementCount(dims);
  std::string reordered(bytes.size(), '\0');
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t dim : dims) {
      to = to * dim + rest % dim;
      rest /= dim;
    }
    bytes.copy(&reordered[to * width], width, from * width);
  }
  return reordered;
}

// `unit` is 1 for bytes and 4 for code points. Zeros pad each string.
Data ParseStrings(std::string_view bytes, const Ints& dims, int64_t width, int unit) {
  Data data{.kind = Data::kStrings, .dims = dims};
  for (int64_t k = 0; k < ElementCount(dims); ++k) {
    std::string& text = data.strings.emplace_back();
    for (int64_t at = k * width; at < (k + 1) * width; at += unit) {
      text += unit == 1 ? std::string(1, bytes[at])
                        : EncodeUtf8(static_cast<char32_t>(LittleEndian(bytes, at, 4)));
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return data;
}

// The "descr" of an array. In "<f4" these are the byte order, the kind and the size.
struct ElementFormat {
  std::string text;
  char kind;
  int64_t width;  // The bytes of one element.
  int unit;       // The bytes of one number or character, within which the byte order applies.
};

ElementFormat ParseFormat(const std::string& text) {
  int32_t size = 0;
  if (text.size() < 3 || !absl::SimpleAtoi(text.substr(2), &size) || size <= 0)
    Unsupported("only arrays of plain numbers and strings can be read, not '", text, "'");
  const char kind = text[1];
  if (kind == 'U') return {text, kind, int64_t{4} * size, 4};
  return {text, kind, size, kind == 'S' ? 1 : size};
}

Data ParseNpy(std::string_view file) {
  if (!file.starts_with("\x93NUMPY")) Invalid("this is not a NumPy array");
  const int length_size = LittleEndian(file, 6, 1) == 1 ? 2 : 4;
  const std::string_view header = Span(file, 8 + length_size, LittleEndian(file, 8, length_size));
  const Ints dims = ParseShape(Entry(header, "shape", ")"));
  const auto [format, kind, width, unit] = ParseFormat(Entry(header, "descr", "'\""));

  const std::string_view payload = file.substr(8 + length_size + header.size());
  if (ElementCount(dims) > std::ssize(payload) / width) Invalid("it is truncated");
  std::string bytes(payload.substr(0, ElementCount(dims) * width));
  if (Entry(header, "fortran_order", ",}").starts_with("True")) bytes = FromColumnMajor(bytes, dims, width);
  if (format[0] == '>') {
    for (auto at = bytes.begin(); at != bytes.end(); at += unit) std::reverse(at, at + unit);
  }
  if (kind == 'U' || kind == 'S') return ParseStrings(bytes, dims, width, unit);
  const std::optional<DType> type =
      kind == 'b' && width == 1 ? DType::kBool : DTypeFromName(Cat(kind, 8 * width));
  if (!type || Bits(*type) != 8 * width) Unsupported("the NumPy type '", format, "' is not supported");
  return {.tensor = Tensor::FromRaw(*type, dims, std::move(bytes))};
}

using Archive = std::shared_ptr<zip_t>;

Archive OpenArchive(const std::filesystem::path& file) {
  OpenInput(file);
  RefuseLfsPointer(file);
  int code = 0;
  zip_t* archive = zip_open(file.c_str(), ZIP_RDONLY, &code);
  if (archive == nullptr) Invalid("this is not a zip archive, or it is truncated or damaged");
  return {archive, zip_discard};
}

// Grows with what the member really holds, whatever size the archive claims.
std::string Extract(const Archive& archive, zip_uint64_t index) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(zip_fopen_index(archive.get(), index, 0),
                                                                 zip_fclose);
  if (!member) Invalid("it cannot be unpacked: ", zip_strerror(archive.get()));
  std::string bytes;
  std::string chunk(1 << 16, '\0');
  while (const zip_int64_t count = zip_fread(member.get(), chunk.data(), chunk.size())) {
    if (count < 0) Invalid("it is damaged: ", zip_file_strerror(member.get()));
    bytes.append(chunk, 0, count);
  }
  return bytes;
}

}  // namespace

Data ReadNpy(const std::filesystem::path& file) {
  const std::string bytes = ReadFile(file);
  return InContext(file.string(), [&] {
    RefuseLfsPointer(file);
    return ParseNpy(bytes);
  });
}

std::vector<ArchivedArray> OpenNpz(const std::filesystem::path& file) {
  const Archive archive = InContext(file.string(), [&] { return OpenArchive(file); });
  std::vector<ArchivedArray> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* stored = zip_get_name(archive.get(), index, ZIP_FL_ENC_RAW);
    if (stored == nullptr) Invalid(file.string(), ": ", zip_strerror(archive.get()));
    std::string name = stored;
    const std::string base = std::filesystem::path(name).filename();
    if (base.empty() || base.starts_with("._") || base == ".DS_Store") continue;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    arrays.push_back({name, [=] {
                        return InContext(Cat(file.string(), ": ", name),
                                         [&] { return ParseNpy(Extract(archive, index)); });
                      }});
  }
  return arrays;
}

}  // namespace onnxcc
