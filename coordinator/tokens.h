#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <map>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

enum class Role { kAnyone, kWorker, kAdmin };

// The token in an Authorization header: "Bearer TOKEN", or the password of "Basic". Empty if there is none.
std::string TokenInHeader(absl::string_view authorization);

// Who may do what. Only digests of the tokens are held.
class Tokens {
 public:
  // Reads admin.token and worker.token in `directory`, and makes those that are missing.
  static absl::StatusOr<Tokens> LoadOrCreate(const fs::path& directory);

  // UNAUTHENTICATED for a missing or unknown token, PERMISSION_DENIED for another role's. kAnyone needs none, but a
  // wrong one is still refused, so that the mistake shows at once.
  absl::Status Require(Role needed, absl::string_view authorization) const;

 private:
  std::map<std::string, Role> role_by_sha256_;
};

}  // namespace wheelfarm
