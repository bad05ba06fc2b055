#include "api/parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <iostream>
#include <map>

#include "import/blockers.h"
#include "support/error.h"
#include "support/spelling.h"

namespace onnxcc {
namespace {

constexpr size_t kHelpColumn = 32;
constexpr const char* kExitStatuses =
    "Exit status: 0 done, 1 outputs differ, 2 wrong usage, 3 unreadable or invalid file,\n"
    "4 valid but not supported as asked, 5 over budget, 6 a tool failed.";

// Leaves out the library's notes on how often an option may come.
class Formatter final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string value = option->get_type_name();
    return option->get_positional() || value.empty() ? "" : " " + value;
  }
  std::string make_option_usage(const CLI::Option* option) const override { return option->get_name(); }
};

std::string ExamplesText(const Strings& examples) {
  return Cat("Examples:\n", Join(examples, "\n", [](const std::string& line) { return "  " + line; }));
}

CLI::Option* AddFlag(CLI::App& app, const Flag& flag) {
  if (flag.value.empty()) return app.add_flag(flag.names)->description(flag.help)->group(flag.group);
  CLI::Option* option = app.add_option(flag.names)->description(flag.help)->type_name(flag.value);
  if (option->get_positional()) return option;
  return option->take_all()->allow_extra_args(flag.list)->group(flag.group);
}

void RefuseExtras(const CLI::App& app, const std::string& help_command) {
  Strings extras = app.remaining();
  std::erase(extras, "--");
  if (extras.empty()) return;
  // The value of an unknown option is left over too, or pushes another argument out.
  const auto option =
      std::ranges::find_if(extras, [](const std::string& word) { return word.starts_with('-'); });
  const std::string word = option != extras.end() ? option->substr(0, option->find('=')) : extras[0];
  Strings known;
  for (const CLI::Option* candidate : app.get_options()) known.push_back(candidate->get_name());
  for (const CLI::App* subcommand : app.get_subcommands({})) known.push_back(subcommand->get_name());
  const char* kind = app.get_parent() != nullptr ? "argument" : "command";
  if (option != extras.end()) kind = "option";
  Fail(Fault::kUsage, "unknown ", kind, " '", word, "'", DidYouMean(word, known), "\n  see ", help_command);
}

// Hands each value to its flag, in the order in which the flags were declared.
void TakeValues(const CLI::App& chosen, const std::map<const CLI::Option*, const Flag*>& flags) {
  const std::string help_command = Cat("onnxcc ", chosen.get_name(), " --help");
  RefuseExtras(chosen, help_command);
  for (const CLI::Option* option : chosen.get_options()) {
    if (option->get_positional() && option->empty()) {
      const bool swallowed = std::ranges::any_of(
          flags, [](const auto& entry) { return entry.second->list && entry.first->count() > 1; });
      Fail(Fault::kUsage, option->get_name(), " is missing\n  ",
           swallowed ? "put it before the options that take a list" : "see " + help_command);
    }
    for (const std::string& value : option->results())
      InContext(option->get_name(), [&] { flags.at(option)->take(value); });
  }
}

}  // namespace

Flag Switch(std::string names, std::string help, bool& value) {
  return {std::move(names), "", std::move(help),
          [&value](const std::string& text) { value = text != "false"; }};
}

void AddGroup(Flags& flags, const std::string& group, Flags more) {
  for (Flag& flag : more) flags.emplace_back(std::move(flag)).group = group;
}

const Subcommand* Parse(const std::vector<Subcommand>& subcommands, const Strings& arguments) {
  CLI::App app("Compiles an ONNX or TFLite model to standalone C.", "onnxcc");
  app.formatter(std::make_shared<Formatter>())->get_formatter()->column_width(kHelpColumn);
  app.allow_extras()->require_subcommand(0, 1);
  app.set_version_flag("--version", "onnxcc " ONNXCC_VERSION, "Print the version and exit");

  Strings examples;
  std::map<const CLI::Option*, const Flag*> flags;
  for (const Subcommand& subcommand : subcommands) {
    CLI::App* inner = app.add_subcommand(subcommand.name, subcommand.summary);
    inner->footer(ExamplesText(subcommand.examples));
    for (const Flag& flag : subcommand.flags) flags[AddFlag(*inner, flag)] = &flag;
    if (!subcommand.examples.empty()) examples.push_back(subcommand.examples[0]);
  }
  app.footer(Cat(ExamplesText(examples), "\n\n", kExitStatuses));

  try {
    app.parse(Strings(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    Fail(Fault::kUsage, error.what());
  }
  RefuseExtras(app, "onnxcc --help");
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    Fail(Fault::kUsage, "no command is given");
  }

  const CLI::App& chosen = *app.get_subcommands()[0];
  TakeValues(chosen, flags);
  return &*std::ranges::find(subcommands, chosen.get_name(), &Subcommand::name);
}

}  // namespace onnxcc
