#include "emit/rows.h"

#include "emit/emit.h"
#include "emit/expression.h"
#include "emit/names.h"
#include "ir/shape.h"

namespace onnxcc {
namespace {

// The whole image as [planes, rows, the elements of a row in one plane].
struct Image {
  Image(const Model& model, size_t k) : type(model.graph.parameters[k].dtype()) {
    const Ints dims = Capacities(model.graph.parameters[k].shape());
    const int64_t axis = model.inputs[k].rows.value().axis;
    planes = ElementCount(Part(dims, 0, axis));
    rows = dims[axis];
    run = ElementCount(Part(dims, axis + 1));
  }

  std::string Parameters() const {
    return Cat("(void *context, int32_t first_row, int32_t row_count, ", StorageType(type), " *rows)");
  }

  DType type;
  int64_t planes;
  int64_t rows;
  int64_t run;
};

}  // namespace

std::string DeclareRowReader(const Unit& unit, size_t k) {
  const Image image(unit.model, k);
  const std::string macro = Cat("#define ", Capitals(unit.prefix), "_INPUT", k);
  return Cat(
      macro, "_ROWS ", image.rows, "\n", macro, "_ROWS_PER_READ ", unit.model.inputs[k].rows.value().count,
      "\n", macro, "_ROW_BYTES ", ByteSize(image.type, image.planes * image.run), "\n",
      Comment(Cat("A run calls this for each few rows of the image, from the top down. It must put them "
                  "side by side at `rows`",
                  image.planes > 1 ? ", each row with its planes one after another," : "",
                  " and return 0, or else any other number to stop the run. It may wait for them. The last "
                  "call may ask for fewer rows.")),
      "typedef int (*", unit.signature.inputs[k].access, ")", image.Parameters(), ";\n");
}

std::string DefineRowReader(const std::string& name, const Model& model, size_t k) {
  const Image image(model, k);
  return Cat("\nstatic int ", name, image.Parameters(), " {\n  const ", StorageType(image.type),
             " *image = (const ", StorageType(image.type), " *)context;\n",
             "  for (int32_t row = first_row; row < first_row + row_count; ++row) {\n",
             "    for (int32_t plane = 0; plane < ", image.planes, "; ++plane, rows += ", image.run, ")\n",
             "      memcpy(rows, image + (plane * ", image.rows, " + row) * ", image.run, ", ",
             ByteSize(image.type, image.run), ");\n  }\n  return 0;\n}\n");
}

}  // namespace onnxcc
