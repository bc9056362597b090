// Parses a program's command line with CLI11, and explains a mistake in one line.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <absl/strings/str_join.h>
#include <sys/prctl.h>

#include <iostream>
#include <optional>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/program/completion.h"

namespace wheelfarm {

inline std::string ExplainUnknownFlag(const CLI::App& command, const std::string& word) {
  const std::string flag = word.substr(0, word.find('='));
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options())
    names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
  const std::string nearest = NearestSpelling(flag.substr(std::min(flag.size(), flag.find_first_not_of('-'))), names);
  return Quoted(flag) + " is not a flag here" + (nearest.empty() ? "" : " (did you mean --" + nearest + "?)");
}

inline std::string ExplainUnknownCommand(const CLI::App& parent, const std::string& word) {
  std::vector<std::string> own;
  std::vector<std::string> all;
  std::map<std::string, std::string> inner_names;
  for (const CLI::App* command : parent.get_subcommands(nullptr)) {
    own.push_back(all.emplace_back(command->get_name()));
    for (const CLI::App* inner : command->get_subcommands(nullptr))
      inner_names[all.emplace_back(inner->get_name())] = own.back() + " " + inner->get_name();
  }
  std::string nearest = NearestSpelling(word, all);
  if (inner_names.contains(nearest)) nearest = inner_names[nearest];
  const std::string problem = word.empty() ? "a command is needed" : Quoted(word) + " is not a command";
  return problem + (nearest.empty() ? "; give one of " + absl::StrJoin(own, ", ") : " (did you mean " + nearest + "?)");
}

// An unknown word is often why something else seems to be missing, so it is reported instead of CLI11's error.
inline std::string ExplainBadUsage(const CLI::App& command, const CLI::ParseError& error) {
  const std::vector<std::string> unknown = command.remaining();
  const std::string word = unknown.empty() ? "" : unknown.front();
  if (word.starts_with('-') && word != "--") return ExplainUnknownFlag(command, word);
  const bool lacks_command = !command.get_subcommands(nullptr).empty() && error.get_name() == "RequiredError";
  return lacks_command ? ExplainUnknownCommand(command, word) : error.what();
}

// Returns an exit status if the program should end now, which it should after --help, --version or a shell's
// request for completions, and on bad usage.
inline std::optional<int> ParseCommandLine(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " WHEELFARM_VERSION);
  prctl(PR_SET_NAME, app.get_name().c_str());  // In a package, lists of processes would show the loader's name.
  if (argc > 2 && absl::string_view(argv[1]) == "__complete") {
    std::cout << Completions(app, {argv + 2, argv + argc});
    return kExitSuccess;
  }
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string name = app.get_name();
    const CLI::App* chosen = &app;
    while (!chosen->get_subcommands().empty() && chosen->remaining().empty()) {
      chosen = chosen->get_subcommands().front();
      name += " " + chosen->get_name();
    }
    return ReportOutcome(app.get_name(),
                         absl::InvalidArgumentError(ExplainBadUsage(*chosen, error) + "; see '" + name + " --help'"));
  }
}

}  // namespace wheelfarm
