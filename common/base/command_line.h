#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <optional>

#include "common/base/exit_status.h"

namespace wheelfarm {

// Returns an exit status if the program should end now: after --help or --version, or with one line on bad usage.
inline std::optional<int> ParseCommandLine(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " WHEELFARM_VERSION);
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string command = app.get_name();
    for (const CLI::App* chosen = &app; !chosen->get_subcommands().empty();) {
      chosen = chosen->get_subcommands().front();
      command += " " + chosen->get_name();
    }
    return ReportOutcome(app.get_name(),
                         absl::InvalidArgumentError(std::string(error.what()) + "; see '" + command + " --help'"));
  }
}

}  // namespace wheelfarm
