#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "common/net/endpoint.h"

namespace wheelfarm {

// Which farm a command talks to. A flag beats the environment, which beats the config file.
struct UserSettings {
  // The flag may be empty.
  static absl::StatusOr<UserSettings> Load(const std::string& coordinator_flag);

  // Absent: use the private farm.
  std::optional<Endpoint> coordinator;
  // The private farm's state.
  fs::path home;
};

}  // namespace wheelfarm
