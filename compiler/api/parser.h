// The command line as data. Only parser.cc knows the library that reads it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/text.h"

namespace onnxcc {

struct Flag {
  std::string names;  // "-o,--output". Without a dash, a required positional argument.
  std::string value;  // What help calls its value. Empty for a switch.
  std::string help;
  std::function<void(const std::string& value)> take;  // Called for each value given.
  bool list = false;                                   // Whether several values may follow it.
  std::string group = "Options";
};
using Flags = std::vector<Flag>;

Flag Switch(std::string names, std::string help, bool& value);
// Appends `more`, which the help shows under the heading `group`.
void AddGroup(Flags& flags, const std::string& group, Flags more);

struct Subcommand {
  std::string name;
  std::string summary;
  Strings examples;
  Flags flags;
  std::function<int()> run;
};

// Calls the flags of the subcommand that `arguments` name, and returns it. Returns null after printing help
// or the version. Wrong usage is a Fault::kUsage.
const Subcommand* Parse(const std::vector<Subcommand>& subcommands, const Strings& arguments);

}  // namespace onnxcc
