#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/files.h"
#include "wheelfarm/worker/invitation.pb.h"

namespace wheelfarm {

// Invites workers, with whatever the state's worker.token holds at the time.
class JoinCommand {
 public:
  // `farm` lacks only the token.
  JoinCommand(worker::Invitation farm, fs::path state) : farm_(std::move(farm)), state_(std::move(state)) {}

  absl::StatusOr<std::string> Invite() const;

  // The one line that makes a machine a worker.
  absl::StatusOr<std::string> Command() const;

  fs::path command_file() const { return state_ / "join-command"; }
  // Brings that file up to date. Without a token there is none.
  absl::Status WriteCommand() const;

 private:
  const worker::Invitation farm_;
  const fs::path state_;
};

}  // namespace wheelfarm
