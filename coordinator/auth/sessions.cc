#include "coordinator/auth/sessions.h"

#include "common/base/digest.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxForOneName = 50;

// Returns the sessions that have ended, and the name's oldest if the name has too many.
std::vector<std::string> StaleSessions(const std::map<std::string, StoredSession>& sessions,
                                       const std::string& token_name, absl::Time now) {
  std::vector<std::string> stale;
  std::multimap<absl::Time, std::string> own;
  for (const auto& [digest, session] : sessions) {
    if (session.end <= now) {
      stale.push_back(digest);
    } else if (session.token_name == token_name) {
      own.emplace(session.end, digest);
    }
  }
  if (own.size() >= kMaxForOneName) stale.push_back(own.begin()->second);
  return stale;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Sessions>> Sessions::Open(Database& database) {
  std::unique_ptr<Sessions> sessions(new Sessions(database));
  const MutexLock lock(sessions->mutex_);
  ASSIGN_OR_RETURN(sessions->sessions_, ReadSessions(database));
  return sessions;
}

Session Sessions::Start(const std::string& token_name, const std::string& token_sha256, absl::Time now) {
  Session session{{token_name, token_sha256, RandomHex(16), now + kLength}, RandomHex(24)};
  const std::string digest = Sha256Hex(session.cookie);
  mutex_.Lock();
  const std::vector<std::string> stale = StaleSessions(sessions_, token_name, now);
  for (const std::string& other : stale) sessions_.erase(other);
  sessions_.emplace(digest, session);
  mutex_.Unlock();
  const auto store = [&](Sqlite& sqlite) {
    for (const std::string& other : stale) RETURN_IF_ERROR(DeleteSession(sqlite, other));
    return InsertSession(sqlite, digest, session);
  };
  database_.Write(store).IgnoreError();
  return session;
}

std::optional<Session> Sessions::Find(const std::string& cookie, absl::Time now) const {
  const MutexLock lock(mutex_);
  const auto found = sessions_.find(Sha256Hex(cookie));
  if (found == sessions_.end() || found->second.end <= now) return std::nullopt;
  return Session{found->second, cookie};
}

absl::Status Sessions::End(const std::string& cookie) {
  const std::string digest = Sha256Hex(cookie);
  mutex_.Lock();
  sessions_.erase(digest);
  mutex_.Unlock();
  return WithContext(database_.Write([&](Sqlite& sqlite) { return DeleteSession(sqlite, digest); }),
                     "you are signed out only until the coordinator restarts");
}

}  // namespace wheelfarm
