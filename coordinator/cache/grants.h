#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "common/base/mutex.h"

namespace wheelfarm {

// What a token may do with the cache.
struct CacheGrant {
  // The namespace whose results the token reads and writes.
  std::string name_space;
  // A second namespace to read when a result is missing from the first. It may be empty.
  std::string fallback_name_space;
  // The running job that has the grant, or 0 for a person's token.
  int64_t job_id = 0;
  // The attempt for which the token may execute actions. It is empty for a helper's token and a person's.
  std::string attempt_id;
};

// The tokens that may use the cache, by their SHA-256. The scheduler adds a grant when an attempt opens the cache, and
// removes it when the attempt ends. The cache does not evict what was used since the oldest job's grant was added.
// Grants are not stored, so the scheduler adds them again after a restart. It is thread-safe.
class CacheGrants {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // Does nothing if the token already has a grant.
  void Add(const std::string& token_sha256, CacheGrant grant);
  // Does nothing if the token has no grant.
  void Remove(const std::string& token_sha256);

  std::optional<CacheGrant> Find(const std::string& token_sha256) const;

  // Returns when the oldest grant that belongs to a job was added, or nothing if no job has a grant.
  std::optional<Time> OldestJobGrantTime() const;

 private:
  struct TimedGrant {
    CacheGrant grant;
    Time time;
  };

  mutable Mutex mutex_;
  absl::flat_hash_map<std::string, TimedGrant> by_token_sha256_ ABSL_GUARDED_BY(mutex_);
  std::multiset<Time> job_grant_times_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
