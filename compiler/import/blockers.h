// Gathering everything that stops a model, so that the user learns it in one run.
#pragma once

#include <string>
#include <vector>

#include "support/error.h"

namespace onnxcc {

struct Blocker {
  Fault fault;
  std::string subject;                 // "node 'conv1' (Conv)"
  std::string reason;                  // Further lines are indented advice.
  std::vector<std::string> constants;  // The inputs that must become constants to remove it.
};
using Blockers = std::vector<Blocker>;

// Has the gravest of the faults, and a line for each reason that starts with `prefix`.
class Blocked : public Error {
 public:
  explicit Blocked(Blockers blockers, const std::string& prefix = "");
  const Blockers& blockers() const { return blockers_; }

 private:
  Blockers blockers_;
};

// `text` as one word for a shell.
std::string ShellWord(const std::string& text);

// Runs `work`, and turns its failure into blockers.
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

// Calls `work`, and says in its errors what they are about.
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
