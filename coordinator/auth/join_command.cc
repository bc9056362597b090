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

absl::StatusOr<std::string> JoinCommand::Command() const {
  ASSIGN_OR_RETURN(const std::string invitation, Invite());
  return "echo " + invitation + " | wheelfarm-worker --join";  // A shell's own echo is in no list of processes.
}

absl::Status JoinCommand::WriteCommand() const {
  const absl::StatusOr<std::string> command = Command();
  if (!command.ok()) return RemoveTree(command_file());
  if (ReadFile(command_file()).value_or("") == *command + "\n") return absl::OkStatus();
  return WriteFileAtomically(command_file(), *command + "\n", 0600);
}

}  // namespace wheelfarm
