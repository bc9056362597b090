#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace wheelfarm {

struct CacheGrant {
  // Read and written.
  std::string name_space;
  // A second namespace for results that are missing from the first, or empty.
  std::string also_reads;
  // The running build that holds the grant, or 0 for a person's token.
  int64_t job_id = 0;
};

// Which tokens open the cache, and since when builds have been using it. Thread-safe.
class CacheGrants {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // Admitting a token again changes nothing.
  void Admit(const std::string& token_sha256, CacheGrant grant);
  // An unknown token is fine.
  void Dismiss(const std::string& token_sha256);

  std::optional<CacheGrant> Find(const std::string& token_sha256) const;
  // When the oldest running build was admitted.
  std::optional<Time> BuildingSince() const;

 private:
  struct Admission {
    CacheGrant grant;
    Time time;
  };

  mutable std::mutex mutex_;  // Guards all below.
  absl::flat_hash_map<std::string, Admission> by_token_sha256_;
  std::multiset<Time> build_starts_;
};

}  // namespace wheelfarm
