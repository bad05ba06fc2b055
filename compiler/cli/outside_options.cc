#include "cli/outside_options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "backends/backends.h"
#include "cli/values.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

using Text = const std::string&;
using Readers = std::vector<std::pair<std::string, std::function<void(Text)>>>;

// Reads the KEY=VALUE words that follow the first.
void ReadSettings(const Strings& words, const Readers& readers) {
  Strings keys;
  for (const auto& reader : readers) keys.push_back(reader.first);
  for (size_t k = 1; k < words.size(); ++k) {
    const auto [key, value] = ParseAssignment(words[k]);
    readers[ParseChoice(key, keys)].second(value);
  }
}

int64_t ParseScratch(Text text) {
  const int64_t bytes = ParseBytes(text);
  if (bytes > kIndexLimit) Fail(Fault::kUsage, "a scratch has at most ", kIndexLimit, " bytes");
  return bytes;
}

std::string ParseHeader(Text text) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./").find(c) != std::string_view::npos;
  };
  if (text.empty() || !std::ranges::all_of(text, plain))
    Fail(Fault::kUsage, "'", text, "' cannot stand in an #include line");
  return text;
}

Strings ParseChain(Text text) {
  Strings known;
  for (const Operator& op : AllOperators()) known.emplace_back(op.name);
  Strings chain = absl::StrSplit(text, '+');
  for (Text name : chain) {
    if (!std::ranges::count(known, name))
      Fail(Fault::kUsage, "there is no operator '", name, "'", DidYouMean(name, known));
  }
  return chain;
}

CustomOperator ParseCustomOperator(const Strings& words) {
  CustomSettings s{.name = words[0]};
  ReadSettings(words, {{"call", [&](Text text) { s.function = text; }},
                       {"like", [&](Text text) { s.like = ParseCount(text); }},
                       {"scratch", [&](Text text) { s.scratch_bytes = ParseScratch(text); }}});
  CustomOperator custom = CustomFunction(s);
  custom.spelling = Join(words, ",");
  return custom;
}

Backend ParseCblas(const Strings& words) {
  CblasSettings s;
  ReadSettings(words, {{"header", [&](Text text) { s.header = ParseHeader(text); }},
                       {"min-macs", [&](Text text) { s.least_macs = ParseCount(text); }}});
  return CblasBackend(s);
}

Backend ParseOnnx(const Strings& words) {
  OnnxSettings s;
  ReadSettings(words, {{"match", [&](Text text) { s.chains.push_back(ParseChain(text)); }},
                       {"name", [&](Text text) { s.name = text; }},
                       {"layout",
                        [&](Text text) {
                          s.channels_last = ParseChoice(text, {"nchw", "nhwc"}) == 1;
                        }},
                       {"scratch", [&](Text text) { s.scratch_bytes = ParseScratch(text); }}});
  if (s.chains.empty()) Fail(Fault::kUsage, "say what it takes, as in onnx,match=Conv+Relu,match=MaxPool");
  if (s.name.empty() || absl::ascii_isdigit(s.name.back()))
    Fail(Fault::kUsage, "the regions are numbered, so their name must end in a letter");
  return OnnxBackend(s);
}

void TakeBackend(const Strings& words, ImportOptions& options) {
  Backend backend = ParseChoice(words[0], {"cblas", "onnx"}) == 0 ? ParseCblas(words) : ParseOnnx(words);
  if (std::ranges::count(options.backends, backend.name, &Backend::name))
    Fail(Fault::kUsage, "there are two back ends named '", backend.name, "'");
  backend.spelling = Join(words, ",");
  options.backends.push_back(std::make_shared<Backend>(std::move(backend)));
}

}  // namespace

Flags OutsideFlags(ImportOptions& options) {
  return {
      {"--custom-op", "OP[,KEY=VALUE...]",
       "Call your C function for an operator or a node:\ncall=FUNCTION, like=INPUT, scratch=BYTES",
       [&](Text text) {
         options.custom_operators.push_back(
             std::make_shared<CustomOperator>(ParseCustomOperator(ParseList(text))));
       }},
      {"--backend", "KIND[,KEY=VALUE...]",
       "cblas: matrix products; header=FILE, min-macs=N\n"
       "onnx: regions as .onnx files; match=OP+OP, name=NAME, layout=nhwc, scratch=BYTES",
       [&](Text text) { TakeBackend(ParseList(text), options); }},
  };
}

}  // namespace onnxcc
