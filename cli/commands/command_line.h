// Registers subcommands, parses the command line, and runs the command that it names.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <string>

#include "cli/client/user_settings.h"
#include "cli/output/result_printer.h"
#include "cli/workflow/farm_session.h"
#include "common/base/cancellation.h"
#include "common/base/status.h"

// The declaration spares main.cc the headers of CLI11.
namespace CLI {
class App;
}

namespace wheelfarm {

// What any command may use besides its own flags.
struct CommandContext {
  const UserSettings& settings;
  const ResultPrinter& printer;
  const CancellationToken& stop;
};

// The flags of a command that has none of its own.
struct NoFlags {
  void Declare(CLI::App& /*app*/) {}
};

// A place to add commands: the top level, or a group such as `admin`.
//
// A command is a function that takes a struct of its own flags. The struct's method `void Declare(CLI::App&)` binds its
// members to options. Every command also gets --coordinator and --json. An `example` omits the program's name.
class CommandGroup {
 public:
  using Action = std::function<absl::Status(const CommandContext&)>;

  // What parsing finds out, apart from the chosen command's own flags.
  struct Selection {
    std::string coordinator;
    bool json = false;
    bool needs_settings = true;
    Action action;
  };

  CommandGroup(CLI::App& parent, Selection& selection) : parent_(parent), selection_(selection) {}

  CommandGroup AddGroup(const char* name, const char* summary, const char* example) const;

  // Adds a command that opens a session itself, if it needs one.
  template <typename Flags>
  void Add(const char* name, absl::Status (*run)(const Flags&, const CommandContext&), const char* summary,
           const char* example) const {
    const auto flags = std::make_shared<Flags>();
    const auto action = [run, flags](const CommandContext& context) { return run(*flags, context); };
    flags->Declare(AddAction(name, action, summary, example));
  }

  // Adds a command that always needs a farm. A session is opened for it, which may start the private farm.
  template <typename Flags>
  void Add(const char* name, absl::Status (*run)(const Flags&, const FarmSession&, const ResultPrinter&),
           const char* summary, const char* example) const {
    const auto flags = std::make_shared<Flags>();
    const auto action = [run, flags](const CommandContext& context) {
      ASSIGN_OR_RETURN(const FarmSession farm, FarmSession::Open(context.settings, context.stop));
      return run(*flags, farm, context.printer);
    };
    flags->Declare(AddAction(name, action, summary, example));
  }

  // Adds a command that does not read the user's settings, and so works when they are wrong.
  template <typename Flags>
  void Add(const char* name, absl::Status (*run)(const Flags&, const ResultPrinter&, const CancellationToken&),
           const char* summary, const char* example) const {
    const auto flags = std::make_shared<Flags>();
    const auto action = [run, flags](const CommandContext& context) {
      return run(*flags, context.printer, context.stop);
    };
    flags->Declare(AddAction(name, action, summary, example, /*needs_settings=*/false));
  }

 private:
  CLI::App& AddAction(const char* name, const Action& action, const char* summary, const char* example,
                      bool needs_settings = true) const;

  CLI::App& parent_;
  Selection& selection_;
};

// Runs the command that `argv` names, from among those that `add_commands` adds. Prints any error on standard error,
// and returns the exit status.
int RunCommandLine(int argc, char** argv, absl::FunctionRef<void(const CommandGroup&)> add_commands,
                   const CancellationToken& stop);

}  // namespace wheelfarm
