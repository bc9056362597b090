#pragma once

#include <absl/time/time.h>

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "common/base/mutex.h"

namespace wheelfarm {

// A browser that has signed in. It stores `cookie` rather than the token, since every port of a host gets its cookies.
struct Session {
  std::string cookie;
  std::string token_sha256;
  // Each form that changes something carries this, which another site cannot read.
  std::string form_secret;
  absl::Time end;
};

// The sessions live in memory, so a restart signs everyone out, though a reload does not. It is thread-safe.
class Sessions {
 public:
  static constexpr absl::Duration kLength = absl::Hours(30 * 24);

  // If the token's name has many sessions, this ends the oldest.
  Session Start(const std::string& token_name, const std::string& token_sha256, absl::Time now);
  std::optional<Session> Find(const std::string& cookie, absl::Time now) const;
  void End(const std::string& cookie);

 private:
  mutable Mutex mutex_;
  // The key is the cookie's digest, so that the time of a lookup gives nothing away.
  std::map<std::string, Session> sessions_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::deque<std::string>> digests_by_name_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
