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
  // The CAs with which pip can reach both the shared farm and its usual index. It is empty unless the farm's CA is the
  // one that `wheelfarm login` stored.
  fs::path ca_bundle;
};

// The user's config file, and the files that `wheelfarm login` stores beside it.
struct UserFiles {
  static UserFiles Locate();

  fs::path config;
  fs::path token;
  fs::path ca;
  fs::path ca_bundle;
  // Each line is a value of `cert` that the bundle has replaced in pip's config.
  fs::path earlier_pip_certs;
  // pip's own config file, and the file from which pip and uv take passwords.
  fs::path pip_config;
  fs::path netrc;
};

}  // namespace wheelfarm
