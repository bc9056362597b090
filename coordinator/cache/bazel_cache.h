#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "common/http/cache_path.h"
#include "coordinator/cache/entry_store.h"
#include "coordinator/cache/grants.h"
#include "coordinator/cache/upload.h"

namespace wheelfarm {

// Bazel's remote cache. Action results are separated by namespace, because their keys do not cover the compiler. Files
// are named by their contents, so all namespaces share them. See EntryStore for eviction, and for what a crash or a
// deleted file costs. It is thread-safe.
class BazelCache {
 public:
  // Shrinks an existing cache to `max_bytes`, and discards entries that it cannot read. `grants` must outlive the
  // cache.
  static absl::StatusOr<std::unique_ptr<BazelCache>> Open(const fs::path& directory, int64_t max_bytes,
                                                          const CacheGrants& grants);

  // Fails with NOT_FOUND for a miss. A result is a miss unless every file that it names is present and intact, and a
  // hit marks those files as used.
  absl::StatusOr<CachedBytes> Get(const CacheGrant& grant, const CacheKey& key, IoMode mode = IoMode::kBlocking);

  // Fails with NOT_FOUND unless the file is present and intact. It marks the file as used.
  absl::Status RequireFile(const std::string& hash, int64_t size_bytes);

  // `expected_bytes` is 0 if the size is not known. The upload must not outlive the cache.
  std::unique_ptr<CacheUpload> StartPut(const CacheGrant& grant, const CacheKey& key, int64_t expected_bytes);

  // Removes the results that this job was the last to write and the files that it was the first to upload, and returns
  // the number of results. After OK, not even a power cut brings them back.
  absl::StatusOr<int64_t> Purge(int64_t job_id) { return store_.Purge(job_id); }

  // Call this about once a second. It shrinks the cache when the disk is low, and lets it grow back. If a job's grant
  // is added before the first call, the entries that the job used before a restart remain protected.
  absl::Status Maintain() { return store_.Maintain(); }

  EntryStore::Usage usage() const { return store_.usage(); }

 private:
  BazelCache(const fs::path& directory, int64_t max_bytes, const CacheGrants& grants)
      : store_(directory, max_bytes, grants) {}

  EntryStore store_;
};

}  // namespace wheelfarm
