#include "cli/commands/command_line.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <iostream>

#include "common/base/status.h"
#include "common/program/command_line.h"

namespace wheelfarm {
namespace {

// These are accepted both before and after the name of a command.
void AddGlobalFlags(CLI::App& app, CommandGroup::Selection& selection) {
  app.add_option("--coordinator", selection.coordinator, "The farm's gRPC address")->type_name("HOST:PORT");
  app.add_flag("--json", selection.json, "Print the result as JSON");
}

CLI::App& AddWithExample(CLI::App& parent, const char* name, const char* summary, const char* example) {
  return *parent.add_subcommand(name, summary)->footer(absl::StrCat("Example: wheelfarm ", example));
}

absl::Status RunSelection(const CommandGroup::Selection& selection, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const UserSettings settings,
                   selection.needs_settings ? UserSettings::Load(selection.coordinator) : UserSettings());
  absl::Status status = selection.action({settings, ResultPrinter(selection.json), stop});
  if (std::cout.flush() || !(status.ok() || absl::IsCancelled(status))) return status;
  // It is no failure if a reader such as `head` has closed the pipe. A pipe, unlike a file, cannot seek.
  return lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0 ? absl::OkStatus()
                                               : absl::InternalError("cannot write the output; is the disk full?");
}

}  // namespace

CommandGroup CommandGroup::AddGroup(const char* name, const char* summary, const char* example) const {
  return {*AddWithExample(parent_, name, summary, example).require_subcommand(1), selection_};
}

CLI::App& CommandGroup::AddAction(const char* name, const Action& action, const char* summary, const char* example,
                                  bool needs_settings) const {
  CLI::App& app = AddWithExample(parent_, name, summary, example);
  AddGlobalFlags(app, selection_);
  app.callback([&selection = selection_, action, needs_settings] {
    selection.action = action;
    selection.needs_settings = needs_settings;
  });
  return app;
}

int RunCommandLine(int argc, char** argv, absl::FunctionRef<void(const CommandGroup&)> add_commands,
                   const CancellationToken& stop) {
  CommandGroup::Selection selection;
  CLI::App app("Builds TensorFlow wheels, tests them, and serves them to pip.", "wheelfarm");
  app.require_subcommand(1);
  AddGlobalFlags(app, selection);
  app.footer(
      "Example: wheelfarm build --sample --isa avx2,fma\n\n"
      "To use a lab's farm, run 'wheelfarm login', or set WHEELFARM_COORDINATOR, WHEELFARM_TOKEN and WHEELFARM_CA.\n"
      "Otherwise, commands use a private farm on this machine, kept in WHEELFARM_HOME.");
  add_commands(CommandGroup(app, selection));
  if (const std::optional<int> exit_status = ParseCommandLine(app, argc, argv)) return *exit_status;
  return ReportOutcome(app.get_name(), RunSelection(selection, stop));
}

}  // namespace wheelfarm
