// The `wheelfarm` command.
#include "cli/commands/command_line.h"
#include "cli/commands/commands.h"

namespace wheelfarm {
namespace {

// --help lists the commands in this order.
void AddAllCommands(const CommandGroup& top) {
  AddBuildCommands(top);
  AddJobCommands(top);
  AddWheelCommands(top);
  AddLocalCommands(top);
  AddMachineCommands(top);
  AddFarmListings(top);
  AddSetupCommands(top);

  const CommandGroup admin = top.AddGroup("admin", "Administer the farm", "admin purge 12");
  AddOperatorCommands(admin);
  AddAccessCommands(admin);
  AddStorageCommands(admin);
  AddUsageCommands(admin);
}

}  // namespace
}  // namespace wheelfarm

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a bug or lack of memory throws.
  return wheelfarm::RunCommandLine(argc, argv, wheelfarm::AddAllCommands, wheelfarm::CancelOnSignals());
}
