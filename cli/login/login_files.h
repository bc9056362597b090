// Stores a login in the files that the `wheelfarm` command, pip and uv read. Whatever else is in them stays.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "cli/client/user_settings.h"

namespace wheelfarm {

struct StoredLogin {
  HostPort coordinator;
  // Each of the remaining fields may be empty.
  std::string token;
  // The farm's own CA.
  std::string ca_pem;
  // The gRPC port uses TLS. Without `ca_pem`, the system's CAs verify it.
  bool has_tls = false;
  // The host to which pip must send the token.
  std::string pip_host;
};

// Both return the files that they changed. SaveLogin replaces an earlier login, and changes nothing if it would have to
// overwrite a password for another service.
absl::StatusOr<std::vector<fs::path>> SaveLogin(const StoredLogin& login, const UserFiles& files);
absl::StatusOr<std::vector<fs::path>> RemoveLogin(const UserFiles& files);

}  // namespace wheelfarm
