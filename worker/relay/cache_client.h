#pragma once

#include <absl/time/time.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/base/stop_flag.h"
#include "common/http/cache_path.h"

namespace wheelfarm {

// Talks to one namespace of the shared cache. A cache that is away holds calls up once, for `patience`; after that
// they fail at once, with a fresh try now and then. Thread-safe.
class CacheClient {
 public:
  CacheClient(std::string base_url, std::string token, absl::Duration patience, const StopFlag& stop);

  // Whether `file`, which is overwritten, now holds the whole entry.
  bool Get(const CacheKey& key, const Fd& file);
  // Whether the cache took it.
  bool Put(const CacheKey& key, const Fd& file);

  bool was_ever_away();

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  bool Transfer(const CacheKey& key, const Fd& file, bool upload);
  // The HTTP status, or 0 if there was no whole answer.
  int TryOnce(const CacheKey& key, const Fd& file, bool upload);
  Handle TakeHandle();

  const std::string base_url_;
  const std::string token_;
  const absl::Duration patience_;
  const StopFlag& stop_;

  std::mutex mutex_;  // Guards all below.
  std::vector<Handle> idle_handles_;
  // InfinitePast while the cache is answering.
  absl::Time next_try_ = absl::InfinitePast();
  bool was_ever_away_ = false;
};

}  // namespace wheelfarm
