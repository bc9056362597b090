// Reading the PEM files that TLS needs. An error is INVALID_ARGUMENT, and names the file.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// The file's certificates, as clean PEM whatever editor saved it.
absl::StatusOr<std::string> ReadCertificates(const fs::path& path);

struct ServerIdentity {
  // The key must be the first certificate's, and that must be in date.
  static absl::StatusOr<ServerIdentity> Load(const fs::path& certificate_file, const fs::path& key_file);

  // Both are PEM.
  std::string certificates;
  std::string key;
  absl::Time expiry;
};

}  // namespace wheelfarm
