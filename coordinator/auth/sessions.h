#pragma once

#include <absl/time/time.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/base/mutex.h"
#include "coordinator/db/access_records.h"

namespace wheelfarm {

// A browser that has signed in. It stores `cookie` rather than the token, since every port of a host gets its cookies.
struct Session : StoredSession {
  std::string cookie;
};

// The sessions of the dashboard, which outlast a restart. The database has only digests of the cookies. It is
// thread-safe.
class Sessions {
 public:
  static constexpr absl::Duration kLength = absl::Hours(30 * 24);

  static absl::StatusOr<std::unique_ptr<Sessions>> Open(Database& database);

  // If the token's name has many sessions, this ends the oldest. On a full disk the session lasts only until the next
  // restart, so that an administrator can still sign in.
  Session Start(const std::string& token_name, const std::string& token_sha256, absl::Time now);
  std::optional<Session> Find(const std::string& cookie, absl::Time now) const;
  // After an error the session is refused only until the next restart.
  absl::Status End(const std::string& cookie);

 private:
  explicit Sessions(Database& database) : database_(database) {}

  Database& database_;
  mutable Mutex mutex_;
  // The key is the cookie's digest, so that the time of a lookup gives nothing away.
  std::map<std::string, StoredSession> sessions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
