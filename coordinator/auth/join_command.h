#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/files.h"
#include "wheelfarm/worker/invitation.pb.h"

namespace wheelfarm {

// Makes invitations for workers, with whatever token the state directory's worker.token has at the time.
class JoinCommand {
 public:
  // `farm` is an invitation that lacks only the token. `installer` is Installer::Command, and may be empty.
  JoinCommand(worker::Invitation farm, fs::path state, std::string installer)
      : farm_(std::move(farm)), state_(std::move(state)), installer_(std::move(installer)) {}

  absl::StatusOr<std::string> Invite() const;

  // Returns the one line of shell that makes a machine with Wheelfarm a worker.
  absl::StatusOr<std::string> Command() const;

  fs::path command_file() const { return state_ / "join-command"; }
  // This file has the line for a machine without Wheelfarm.
  fs::path install_command_file() const { return state_ / "install-command"; }

  // Brings the two files up to date. It removes a file whose command cannot work.
  absl::Status WriteCommands() const;

 private:
  absl::StatusOr<std::string> PipeInvitationTo(const std::string& command) const;

  const worker::Invitation farm_;
  const fs::path state_;
  const std::string installer_;
};

}  // namespace wheelfarm
