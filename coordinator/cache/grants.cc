#include "coordinator/cache/grants.h"

namespace wheelfarm {

void CacheGrants::Add(const std::string& token_sha256, CacheGrant grant) {
  const MutexLock lock(mutex_);
  const auto [found, is_new] =
      by_token_sha256_.try_emplace(token_sha256, TimedGrant{std::move(grant), Time::clock::now()});
  if (is_new && found->second.grant.job_id != 0) job_grant_times_.insert(found->second.time);
}

void CacheGrants::Remove(const std::string& token_sha256) {
  const MutexLock lock(mutex_);
  const auto found = by_token_sha256_.find(token_sha256);
  if (found == by_token_sha256_.end()) return;
  if (found->second.grant.job_id != 0) job_grant_times_.erase(job_grant_times_.find(found->second.time));
  by_token_sha256_.erase(found);
}

std::optional<CacheGrant> CacheGrants::Find(const std::string& token_sha256) const {
  const MutexLock lock(mutex_);
  const auto found = by_token_sha256_.find(token_sha256);
  if (found == by_token_sha256_.end()) return std::nullopt;
  return found->second.grant;
}

std::optional<CacheGrants::Time> CacheGrants::OldestJobGrantTime() const {
  const MutexLock lock(mutex_);
  if (job_grant_times_.empty()) return std::nullopt;
  return *job_grant_times_.begin();
}

}  // namespace wheelfarm
