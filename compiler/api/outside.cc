#include "api/outside.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "backends/backends.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

// ",KEY=VALUE" as the flag takes it, or nothing for a default. The generated files record these.
template <typename T>
std::string Setting(std::string_view key, const T& value, const T& by_default = {}) {
  return value == by_default ? "" : Cat(",", key, "=", value);
}

void CheckScratch(int64_t bytes) {
  if (bytes < 0 || bytes > kIndexLimit) Fail(Fault::kUsage, "a scratch has at most ", kIndexLimit, " bytes");
}

void CheckOperator(const std::string& name) {
  Strings known;
  for (const Operator& op : AllOperators()) known.emplace_back(op.name);
  if (!std::ranges::count(known, name))
    Fail(Fault::kUsage, "there is no operator '", name, "'", DidYouMean(name, known));
}

Backend BackendOf(const api::CblasBackend& given) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./").find(c) != std::string_view::npos;
  };
  if (given.header.empty() || !std::ranges::all_of(given.header, plain))
    Fail(Fault::kUsage, "'", given.header, "' cannot stand in an #include line");
  Backend backend = CblasBackend(given);
  backend.spelling = Cat("cblas", Setting("header", given.header, api::CblasBackend().header),
                         Setting("min-macs", given.min_macs));
  return backend;
}

Backend BackendOf(const api::OnnxBackend& given) {
  if (given.matches.empty() || std::ranges::count(given.matches, Strings()))
    Fail(Fault::kUsage, "say what it takes, as in onnx,match=Conv+Relu,match=MaxPool");
  for (const Strings& match : given.matches) std::ranges::for_each(match, CheckOperator);
  if (given.name.empty() || absl::ascii_isdigit(given.name.back()))
    Fail(Fault::kUsage, "the regions are numbered, so their name must end in a letter");
  CheckScratch(given.scratch_bytes);
  Backend backend = OnnxBackend(given);
  const auto spell = [](const Strings& match) { return Setting("match", Join(match, "+")); };
  backend.spelling =
      Cat("onnx", Join(given.matches, "", spell), Setting("name", given.name, api::OnnxBackend().name),
          given.channels_last ? ",layout=nhwc" : "", Setting("scratch", given.scratch_bytes));
  return backend;
}

}  // namespace

void AddCustomOperator(const api::CustomOperator& custom, ImportOptions& import) {
  CheckScratch(custom.scratch_bytes);
  CustomOperator hook = CustomFunction(custom);
  hook.spelling =
      Cat(custom.name, Setting("call", custom.function), custom.like ? Cat(",like=", *custom.like) : "",
          Setting("scratch", custom.scratch_bytes));
  import.custom_operators.push_back(std::make_shared<CustomOperator>(std::move(hook)));
}

void AddBackend(const api::Backend& backend, ImportOptions& import) {
  Backend hook = std::visit([](const auto& given) { return BackendOf(given); }, backend);
  if (std::ranges::count(import.backends, hook.name, &Backend::name))
    Fail(Fault::kUsage, "there are two back ends named '", hook.name, "'");
  import.backends.push_back(std::make_shared<Backend>(std::move(hook)));
}

}  // namespace onnxcc
