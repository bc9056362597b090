// Reads and writes the PEM files that TLS needs. Every error is INVALID_ARGUMENT and names the file.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// Returns the file's certificates as clean PEM, whatever editor saved the file.
absl::StatusOr<std::string> ReadCertificates(const fs::path& path);

// The certificate chain and private key with which a server proves its identity.
struct ServerIdentity {
  // Fails unless the key belongs to the first certificate and that certificate has not expired.
  static absl::StatusOr<ServerIdentity> Load(const fs::path& certificate_file, const fs::path& key_file);

  // The chain and the key are both PEM.
  std::string certificates;
  std::string key;
  absl::Time expiry;
};

}  // namespace wheelfarm
