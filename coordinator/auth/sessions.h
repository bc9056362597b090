#pragma once

#include <absl/time/time.h>

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace wheelfarm {

// A browser that has signed in. It holds `cookie` rather than the token, since every port of a host gets its cookies.
struct Session {
  std::string cookie;
  std::string token_sha256;
  // In each form that changes something. Another site cannot read it.
  std::string form_secret;
  absl::Time end;
};

// Kept in memory, so a restart signs everyone out, though a reload does not. Thread-safe.
class Sessions {
 public:
  static constexpr absl::Duration kLength = absl::Hours(30 * 24);

  // Ends that name's oldest, if it has many.
  Session Start(const std::string& token_name, const std::string& token_sha256, absl::Time now);
  std::optional<Session> Find(const std::string& cookie, absl::Time now) const;
  void End(const std::string& cookie);

 private:
  mutable std::mutex mutex_;
  // By the cookie's digest, so that the time of a lookup gives nothing away.
  std::map<std::string, Session> sessions_;
  std::map<std::string, std::deque<std::string>> digests_by_name_;
};

}  // namespace wheelfarm
