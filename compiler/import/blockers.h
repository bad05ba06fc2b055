// Gathering everything that stops a model, so that the user learns it in one run.
#pragma once

#include <string>
#include <vector>

#include "support/error.h"

namespace onnxcc {

// One reason why a model cannot be imported.
struct Blocker {
  Fault fault;
  std::string subject;                 // What it is about, such as "node 'conv1' (Conv)".
  std::string reason;                  // Lines after the first are indented advice.
  std::vector<std::string> constants;  // Making these inputs constants would remove the blocker.
};
using Blockers = std::vector<Blocker>;

// An Error for several blockers. Its fault is the gravest of theirs, and its message has a paragraph for each
// distinct reason, which starts with `prefix`.
class Blocked : public Error {
 public:
  explicit Blocked(Blockers blockers, const std::string& prefix = "");
  const Blockers& blockers() const { return blockers_; }

 private:
  Blockers blockers_;
};

// Quotes `text`, if a shell would not take it as one word.
std::string ShellWord(const std::string& text);

// Runs `work`, and returns whether it succeeded. If it throws an Error, that is added to `blockers`.
template <typename Work>
bool Attempt(const std::string& subject, Blockers& blockers, const Work& work) {
  try {
    work();
    return true;
  } catch (const Blocked& blocked) {
    blockers.insert(blockers.end(), blocked.blockers().begin(), blocked.blockers().end());
  } catch (const Error& error) {
    blockers.push_back({error.fault(), subject, error.what()});
  }
  return false;
}

// Returns the result of `work`. If it throws an Error, "SUBJECT: " is put in front of the message.
template <typename Work>
auto InContext(const std::string& subject, const Work& work) {
  try {
    return work();
  } catch (const Blocked& blocked) {
    throw Blocked(blocked.blockers(), subject + ": ");
  } catch (const Error& error) {
    Fail(error.fault(), subject, ": ", error.what());
  }
}

}  // namespace onnxcc
