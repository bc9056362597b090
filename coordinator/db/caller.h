#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "wheelfarm/v1/access.pb.h"

namespace wheelfarm {

// Who made a call. An empty Caller stands for an anonymous client, or for the coordinator itself.
struct Caller {
  // The name and role are those of the caller's token.
  std::string name;
  v1::Token::Role role = v1::Token::ROLE_UNSPECIFIED;
  std::string address;
  // The digest of a worker's key. It is empty for other callers.
  std::string worker_id;
  // Slow work polls this. It returns CANCELLED once the caller has disconnected or was cut off.
  std::function<absl::Status()> check_connected = absl::OkStatus;

  bool is_administrator() const { return role == v1::Token::ADMINISTRATOR; }
};

}  // namespace wheelfarm
