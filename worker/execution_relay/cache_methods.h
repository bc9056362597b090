#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/status/status.h>

#include "common/reapi/client.h"
#include "worker/cache_relay/cache_client.h"
#include "worker/execution_relay/sandbox_server.h"

namespace wheelfarm {

// Serves the cache's methods of the Remote Execution API to a sandbox. Entries move through the same client as those of
// the HTTP relay, so here too every failure is a miss, and every upload succeeds. It is thread-safe.
class RelayedCacheMethods {
 public:
  // Large entries go by way of `temp_directory`.
  RelayedCacheMethods(CacheClient& cache, ReapiClient& coordinator, fs::path temp_directory,
                      const CancellationToken& stop)
      : cache_(cache), coordinator_(coordinator), temp_directory_(std::move(temp_directory)), stop_(stop) {}

  absl::Status GetActionResult(SandboxCall& call, const bazel::GetActionResultRequest& request);
  absl::Status UpdateActionResult(SandboxCall& call, const bazel::UpdateActionResultRequest& request);
  absl::Status FindMissingBlobs(SandboxCall& call, const bazel::FindMissingBlobsRequest& request);
  absl::Status Read(SandboxCall& call, const bazel::ReadRequest& request);
  absl::Status Write(SandboxCall& call, const bazel::WriteRequest& first);

  // Call this when the cache turns out to have lost a blob.
  void ForgetKnownBlobs();

 private:
  void Remember(const bazel::Digest& digest) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  CacheClient& cache_;
  ReapiClient& coordinator_;
  const fs::path temp_directory_;
  const CancellationToken& stop_;

  Mutex mutex_;
  // The hashes of the blobs that the cache has or will get. Bazel 4 asks about every header for every compile.
  absl::flat_hash_set<std::string> known_blobs_ ABSL_GUARDED_BY(mutex_);
  // After FindMissingBlobs has failed, the coordinator is not asked again until `pause_end_`.
  int failures_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time pause_end_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace wheelfarm
