#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "common/net/address.h"

namespace wheelfarm {

// The settings that choose which farm a command uses. A flag overrides the environment, which overrides the user's
// config file.
struct UserSettings {
  // `coordinator_flag` is the value of --coordinator, or empty if the flag was not given.
  static absl::StatusOr<UserSettings> Load(const std::string& coordinator_flag);

  // The shared farm's coordinator. Without one, commands use the private farm.
  std::optional<Endpoint> coordinator;
  // The directory in which the private farm stores its state.
  fs::path home;
};

}  // namespace wheelfarm
