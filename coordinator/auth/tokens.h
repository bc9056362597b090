#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/base/mutex.h"
#include "coordinator/db/caller.h"
#include "coordinator/db/database.h"

namespace wheelfarm {

// What an RPC or a route requires of its caller.
enum class Permission { kRead, kSubmit, kAdminister, kWork };

// Returns the token in an Authorization header: "Bearer TOKEN", or the password of "Basic". Returns "" if it has none.
std::string TokenInHeader(absl::string_view authorization);

// The farm's tokens and their roles. The database and this object have only digests of the secrets. It is thread-safe.
//
// The first two tokens, "admin" and "worker", are instead the files admin.token and worker.token, so that whoever has
// the state directory can always get in.
class Tokens {
 public:
  // Creates the two token files if they are missing.
  static absl::StatusOr<std::unique_ptr<Tokens>> Open(const fs::path& state, Database& database, bool is_private);

  // Returns the caller's name and role, which are empty if there is no header, and records the token's use. An unknown
  // or expired token is UNAUTHENTICATED even where none is needed, so that the mistake shows at once.
  absl::StatusOr<Caller> Identify(absl::string_view authorization) const;
  absl::StatusOr<Caller> IdentifyByDigest(const std::string& sha256) const;

  // Returns the name of the token with that secret, even if it has expired, or an empty string.
  std::string NameOf(const std::string& secret) const;

  // Returns UNAUTHENTICATED if the caller needs a token and has none, and PERMISSION_DENIED for a token of another
  // role.
  absl::Status Require(Permission permission, const Caller& caller) const;

  // These only change the token. TokenService also ends the calls and attempts of the old one.
  absl::StatusOr<v1::CreateTokenResponse> Create(const std::string& name, v1::Token::Role role,
                                                 absl::Time expiry = absl::InfiniteFuture());
  absl::StatusOr<bool> Revoke(const std::string& name);

  // Returns the tokens in the order of their names.
  std::vector<v1::Token> List() const;

  // Returns the names of the tokens that expired after `from`, up to `to`.
  std::vector<std::string> ExpiredBetween(absl::Time from, absl::Time to) const;

  // Stores when each token was last used, if any was used since the last call.
  absl::Status SaveUses();

 private:
  Tokens(fs::path state, Database& database, bool is_private)
      : state_(std::move(state)), database_(database), is_private_(is_private) {}

  // Returns an empty path unless the token is one of the first two.
  fs::path FileOf(const std::string& name) const;
  absl::Status CheckNew(const std::string& name, v1::Token::Role role) const;
  bool Forget(const std::string& name);

  const fs::path state_;
  Database& database_;
  const bool is_private_;
  // This is held through a whole change, so that `mutex_` never waits for the disk.
  Mutex change_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  mutable Mutex mutex_;
  // Identifying a caller changes only a token's `use_time`.
  mutable std::map<std::string, v1::Token> by_sha256_ ABSL_GUARDED_BY(mutex_);
  mutable bool has_unsaved_uses_ ABSL_GUARDED_BY(mutex_) = false;
};

// Returns the cache namespace of a token with the role CACHE. It cannot be a job's, which is all hex digits.
inline std::string OwnNamespace(const std::string& token_name) { return "own-" + token_name; }

}  // namespace wheelfarm
