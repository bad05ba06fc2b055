// Imports each model and runs it in the evaluator against its golden data, without a C compiler.
//
//   evaluate_cases [--tolerance backend|case|model] FOLDER...
//
// Each folder holds model.onnx and test_data_set_N, like those of the ONNX backend tests.
#include <algorithm>
#include <cmath>
#include <iostream>

#include "data/data_sets.h"
#include "ir/evaluate.h"
#include "ir/verify.h"

namespace onnxcc {
namespace {

namespace fs = std::filesystem;

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

// "backend" suits single operators, "case" small exact graphs and "model" whole networks.
Tolerance ToleranceFor(const std::string& kind, const Tensor& want) {
  if (!IsFloat(want.dtype())) return {};
  double peak = 0;
  for (const double x : want.ToDoubles()) peak = std::isfinite(x) ? std::max(peak, std::abs(x)) : peak;
  if (kind == "model") return {0, 3e-4 * peak};
  if (kind == "case") return {1e-4, 1e-5};
  const double scale = std::clamp(peak, 1.0, 100.0);
  if (want.dtype() == DType::kF16) return {2e-3, 1e-3 * scale};
  if (want.dtype() == DType::kBF16) return {0x1p-6, 0x1p-7 * scale};
  return {1e-3, 1e-6 * scale};
}

void Compare(const Tensor& got, const Tensor& want, const std::string& kind, const std::string& what) {
  if (got.dtype() != want.dtype() || got.dims() != want.dims()) {
    Invalid(what, " is ", got.dtype(), "[", Join(got.dims()), "], expected ", want.dtype(), "[",
            Join(want.dims()), "]");
  }
  const auto [relative, absolute] = ToleranceFor(kind, want);
  for (int64_t k = 0; k < want.size(); ++k) {
    const double a = got.Double(k);
    const double b = want.Double(k);
    const bool is_close = std::isfinite(b) ? std::abs(a - b) <= absolute + relative * std::abs(b)
                                           : std::isnan(a) && std::isnan(b);
    if (got.At(k) == want.At(k) || (IsFloat(want.dtype()) && is_close)) continue;
    Invalid(what, ", element ", k, ": ", a, ", expected ", b);
  }
}

void Compare(const Data& got, const Data& want, const std::string& kind, const std::string& what) {
  if (got.kind != want.kind) Invalid(what, " is another kind of value");
  if (got.items.size() != want.items.size())
    Invalid(what, " has ", got.items.size(), " elements, expected ", want.items.size());
  if (got.dims != want.dims || got.strings != want.strings) {
    Invalid(what, " is [", Join(got.dims), "] '", Join(got.strings, "|"), "', expected [", Join(want.dims),
            "] '", Join(want.strings, "|"), "'");
  }
  Compare(got.tensor, want.tensor, kind, what);
  for (size_t k = 0; k < want.items.size(); ++k)
    Compare(got.items[k], want.items[k], kind, Cat(what, "[", k, "]"));
}

void Check(const fs::path& model, const std::string& tolerance) {
  const std::vector<DataSet> sets = ReadDataSets(model, {}, {});
  if (sets.empty()) Invalid("there is no test data");
  for (const DataSet& set : sets) {
    const Imported imported = ImportFor(model, {}, set);
    Verify(imported.model.graph);
    Arguments arguments = Encode(imported, set);
    for (const Feedback& state : imported.model.states)
      arguments.tensors[state.input] = imported.model.InitialState(state);
    const std::vector<Data> outputs =
        Decode(imported, arguments.sizes, Evaluate(imported.model.graph, arguments.tensors));
    for (size_t k = 0; k < outputs.size(); ++k) {
      Compare(outputs[k], set.outputs.at(imported.outputs[k].name), tolerance, Cat("output ", k));
    }
  }
}

}  // namespace
}  // namespace onnxcc

int main(int argc, char** argv) {
  std::string tolerance = "backend";
  int count = 0;
  int passed = 0;
  for (int k = 1; k < argc; ++k) {
    if (argv[k] == std::string_view("--tolerance") && k + 1 < argc) {
      tolerance = argv[++k];
      continue;
    }
    const std::filesystem::path model = std::filesystem::path(argv[k]) / "model.onnx";
    if (!std::filesystem::exists(model)) continue;
    ++count;
    try {
      onnxcc::Check(model, tolerance);
      ++passed;
    } catch (const std::exception& error) {
      std::string message = error.what();
      if (message.starts_with(model.string())) message.erase(0, model.string().size() + 2);
      std::cout << "FAIL " << model.parent_path().filename().string() << ": "
                << message.substr(0, message.find('\n')) << '\n'
                << std::flush;
    }
  }
  std::cout << passed << " of " << count << " pass\n";
  return passed == count && count > 0 ? 0 : 1;
}
