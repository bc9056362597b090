#include "coordinator/auth/sessions.h"

#include "common/base/digest.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxForOneName = 50;

}  // namespace

Session Sessions::Start(const std::string& token_name, const std::string& token_sha256, absl::Time now) {
  Session session{RandomHex(24), token_sha256, RandomHex(16), now + kLength};
  const MutexLock lock(mutex_);
  std::deque<std::string>& digests = digests_by_name_[token_name];
  if (digests.size() == kMaxForOneName) {
    sessions_.erase(digests.front());
    digests.pop_front();
  }
  sessions_[digests.emplace_back(Sha256Hex(session.cookie))] = session;
  return session;
}

std::optional<Session> Sessions::Find(const std::string& cookie, absl::Time now) const {
  const MutexLock lock(mutex_);
  const auto found = sessions_.find(Sha256Hex(cookie));
  return found == sessions_.end() || found->second.end <= now ? std::nullopt : std::optional(found->second);
}

void Sessions::End(const std::string& cookie) {
  const MutexLock lock(mutex_);
  sessions_.erase(Sha256Hex(cookie));
}

}  // namespace wheelfarm
