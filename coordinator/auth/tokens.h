#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "coordinator/db/caller.h"
#include "coordinator/db/database.h"

namespace wheelfarm {

// What a call or a route asks of its caller.
enum class Permission { kRead, kSubmit, kAdminister, kWork };

// The token in an Authorization header: "Bearer TOKEN", or the password of "Basic". Empty if there is none.
std::string TokenInHeader(absl::string_view authorization);

// Who may do what. The database and this object hold only digests of the tokens. Thread-safe.
//
// The first two, "admin" and "worker", are instead the files admin.token and worker.token, so that whoever has the
// state can always get in.
class Tokens {
 public:
  // Makes those of the two files that are missing.
  static absl::StatusOr<std::unique_ptr<Tokens>> Open(const fs::path& state, Database& database, bool is_private);

  // The caller's name and role, which are empty with no header. UNAUTHENTICATED for an unknown token, even where none
  // is needed, so that the mistake shows at once.
  absl::StatusOr<Caller> Identify(absl::string_view authorization) const;
  absl::StatusOr<Caller> IdentifyByDigest(const std::string& sha256) const;

  // UNAUTHENTICATED if it needs a token and has none; PERMISSION_DENIED for another role's.
  absl::Status Require(Permission right, const Caller& caller) const;

  // As in farm.proto. They leave the calls and jobs of the old token to the caller.
  absl::StatusOr<v1::CreateTokenResponse> Create(const std::string& name, v1::Token::Role role);
  absl::StatusOr<bool> Revoke(const std::string& name);

  // By name.
  std::vector<v1::Token> List() const;

 private:
  Tokens(fs::path state, Database& database, bool is_private)
      : state_(std::move(state)), database_(database), is_private_(is_private) {}

  // Empty unless it is one of the first two.
  fs::path FileOf(const std::string& name) const;
  absl::Status CheckNew(const std::string& name, v1::Token::Role role) const;
  bool Forget(const std::string& name);

  const fs::path state_;
  Database& database_;
  const bool is_private_;
  // Held through a whole change, while `mutex_` never waits for the disk.
  std::mutex change_mutex_;
  mutable std::mutex mutex_;
  std::map<std::string, v1::Token> by_sha256_;
};

// Of a token for the cache. A job's is all hex digits.
inline std::string OwnNamespace(const std::string& token_name) { return "own-" + token_name; }

}  // namespace wheelfarm
