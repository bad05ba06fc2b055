#include "emit/rows.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include "emit/emit.h"
#include "emit/expression.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

constexpr const char* kRowReaderComment =
    "A run calls this for each few rows of the image, from the top down. It must put them side by side at "
    "`rows`$0 and return 0, or else any other number to stop the run. It may wait for them. The last call "
    "may "
    "ask for fewer rows.";

constexpr const char* kRowReaderType =
    "typedef int (*$0)(void *context, int32_t first_row, int32_t row_count, $1 *rows);\n";

constexpr const char* kReadFromImage = R"(
static int ${name}(void *context, int32_t first_row, int32_t row_count, ${type} *rows) {
  const ${type} *image = (const ${type} *)context;
  for (int32_t row = first_row; row < first_row + row_count; ++row) {
    for (int32_t plane = 0; plane < ${planes}; ++plane, rows += ${width})
      memcpy(rows, image + (plane * ${height} + row) * ${width}, ${width_bytes});
  }
  return 0;
}
)";

// An input seen as [planes, height, width]: the axes before that of its rows, that axis, and those after it.
struct Image {
  explicit Image(const ModelPort& input) : type(input.value.dtype()) {
    const Ints dims = input.Room();
    const int64_t axis = input.info->rows.value().axis;
    planes = ElementCount(Part(dims, 0, axis));
    height = dims[axis];
    width = ElementCount(Part(dims, axis + 1));
  }

  DType type;
  int64_t planes;
  int64_t height;
  int64_t width;
};

}  // namespace

std::string DeclareRowReader(const Unit& unit, const ModelPort& input) {
  const Image image(input);
  const std::string stem = input.MacroStem(unit.prefix);
  std::string out = DefineMacro(stem, "ROWS", image.height);
  out += DefineMacro(stem, "ROWS_PER_READ", input.info->rows.value().count);
  out += DefineMacro(stem, "ROW_BYTES", ByteSize(image.type, image.planes * image.width));
  const char* planes = image.planes > 1 ? ", each row with its planes one after another," : "";
  out += Comment(absl::Substitute(kRowReaderComment, planes));
  return out +
         absl::Substitute(kRowReaderType, unit.signature.PlaceOf(input).access, StorageType(image.type));
}

std::string DefineRowReader(const std::string& name, const ModelPort& input) {
  const Image image(input);
  return absl::StrReplaceAll(kReadFromImage, {{"${name}", name},
                                              {"${type}", StorageType(image.type)},
                                              {"${planes}", Cat(image.planes)},
                                              {"${height}", Cat(image.height)},
                                              {"${width}", Cat(image.width)},
                                              {"${width_bytes}", Cat(ByteSize(image.type, image.width))}});
}

}  // namespace onnxcc
