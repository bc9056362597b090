#include "coordinator/auth/join_command.h"

#include "common/base/status.h"
#include "common/net/credentials.h"
#include "common/state/state_directory.h"

namespace wheelfarm {

absl::StatusOr<std::string> JoinCommand::Invite() const {
  const absl::StatusOr<std::string> token = ReadTokenFile(state_ / kWorkerTokenName);
  if (!token.ok()) {
    return absl::FailedPreconditionError(
        "the token 'worker' is revoked; make another with 'wheelfarm admin token worker --role worker'");
  }
  worker::Invitation invitation = farm_;
  invitation.set_token(*token);
  return FormatInvitation(invitation);
}

absl::StatusOr<std::string> JoinCommand::PipeInvitationTo(const std::string& command) const {
  if (command.empty()) return absl::NotFoundError("there is no such command");
  ASSIGN_OR_RETURN(const std::string invitation, Invite());
  return "echo " + invitation + " | " + command;  // A shell's own echo is in no list of processes.
}

absl::StatusOr<std::string> JoinCommand::Command() const { return PipeInvitationTo("wheelfarm-worker --join"); }

absl::Status JoinCommand::WriteCommands() const {
  const auto write = [](const fs::path& file, const absl::StatusOr<std::string>& command) {
    if (!command.ok()) return RemoveTree(file);
    if (ReadFile(file).value_or("") == *command + "\n") return absl::OkStatus();
    return WriteFileAtomically(file, *command + "\n", 0600);
  };
  RETURN_IF_ERROR(write(command_file(), Command()));
  return write(install_command_file(), PipeInvitationTo(installer_));
}

}  // namespace wheelfarm
