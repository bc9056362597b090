#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "wheelfarm/v1/access.pb.h"

namespace wheelfarm {

// Whom a call is from. The empty one stands for a stranger, or for the farm itself.
struct Caller {
  // Of its token.
  std::string name;
  v1::Token::Role role = v1::Token::ROLE_UNSPECIFIED;
  std::string address;
  // Of a worker: the digest of its key.
  std::string worker_id;
  // For slow work. CANCELLED once the caller has gone, or was cut off.
  std::function<absl::Status()> check_connected = absl::OkStatus;

  bool is_administrator() const { return role == v1::Token::ADMINISTRATOR; }
};

}  // namespace wheelfarm
