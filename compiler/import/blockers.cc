#include "import/blockers.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

namespace onnxcc {
namespace {

Fault Gravest(const Blockers& blockers) {
  for (const Fault fault : {Fault::kInternal, Fault::kUsage, Fault::kInvalid}) {
    if (std::ranges::count(blockers, fault, &Blocker::fault) > 0) return fault;
  }
  return Fault::kUnsupported;
}

// Blockers with the same reason share a paragraph.
std::string Describe(const Blockers& blockers, const std::string& prefix) {
  std::vector<std::string> paragraphs;
  std::map<std::string, size_t> paragraph_of;
  std::set<std::string> seen;
  for (const Blocker& blocker : blockers) {
    std::string reason = blocker.reason;
    for (const std::string& name : blocker.constants) {
      reason += Cat("\n  fix it with --const ", ShellWord(name + "=FILE"));
    }
    if (!seen.insert(blocker.subject + reason).second) continue;
    if (const auto [entry, is_new] = paragraph_of.emplace(reason, paragraphs.size()); is_new) {
      paragraphs.push_back(Cat(prefix, blocker.subject, ": ", reason));
    } else {
      paragraphs[entry->second] += Cat("\n  likewise ", blocker.subject);
    }
  }
  return Join(paragraphs, "\n");
}

}  // namespace

Blocked::Blocked(Blockers blockers, const std::string& prefix)
    : Error(Gravest(blockers), Describe(blockers, prefix)), blockers_(std::move(blockers)) {}

std::string ShellWord(const std::string& text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./:=,").find(c) != std::string_view::npos;
  };
  return std::ranges::all_of(text, is_plain) ? text
                                             : Cat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

}  // namespace onnxcc
