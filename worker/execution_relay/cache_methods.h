#pragma once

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

 private:
  CacheClient& cache_;
  ReapiClient& coordinator_;
  const fs::path temp_directory_;
  const CancellationToken& stop_;

  // After FindMissingBlobs has failed, the coordinator is not asked again until `pause_end_`.
  Mutex mutex_;
  int failures_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time pause_end_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace wheelfarm
