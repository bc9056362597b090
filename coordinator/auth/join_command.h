#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/files.h"
#include "wheelfarm/worker/invitation.pb.h"

namespace wheelfarm {

// Makes invitations for workers, with whatever token the state directory's worker.token has at the time.
class JoinCommand {
 public:
  // `farm` is an invitation that lacks only the token.
  JoinCommand(worker::Invitation farm, fs::path state) : farm_(std::move(farm)), state_(std::move(state)) {}

  absl::StatusOr<std::string> Invite() const;

  // Returns the one line of shell that makes a machine a worker.
  absl::StatusOr<std::string> Command() const;

  fs::path command_file() const { return state_ / "join-command"; }
  // Brings the command's file up to date, or removes it if there is no token.
  absl::Status WriteCommand() const;

 private:
  const worker::Invitation farm_;
  const fs::path state_;
};

}  // namespace wheelfarm
