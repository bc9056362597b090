#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>

#include "common/reapi/client.h"
#include "coordinator/execution/cache_view.h"
#include "coordinator/execution/cluster_config.h"
#include "coordinator/execution/helper_pool.h"

namespace wheelfarm {

// Makes a lab's own cluster for remote execution one large helper. It copies each action's inputs there and the outputs
// back, so builds keep the farm's cache, keys and fallbacks, and no worker sees the cluster's credentials.
class ClusterHelper {
 public:
  // The arguments must outlive the helper.
  ClusterHelper(const ClusterConfig& config, HelperPool& pool, ActionQueue& actions, BazelCache& cache);

  // Returns the worker that the pool should take the cluster for.
  static v1::Worker Describe(const ClusterConfig& config);

  // Runs actions, each on a thread of its own, until `stop` is cancelled.
  void Run(const CancellationToken& stop);

 private:
  void RunAndReport(const v1::ActionLease& lease, const v1::HelpAssignment& build, const CancellationToken& stop);
  absl::StatusOr<bazel::ExecuteResponse> Execute(const v1::ActionLease& lease, const std::string& fingerprint,
                                                 const CacheView& cache, const CancellationToken& stop);

  // Uploads the action as the cluster is to see it, and returns that action's digest.
  absl::StatusOr<bazel::Digest> UploadAction(bazel::Action action, const std::string& fingerprint,
                                             const CacheView& cache, const CancellationToken& stop);
  absl::Status UploadInputs(const bazel::Digest& root, const CacheView& cache, const CancellationToken& stop);
  absl::Status DownloadOutputs(const bazel::ActionResult& result, const CacheView& cache,
                               const CancellationToken& stop);

  const ClusterConfig& config_;
  HelperPool& pool_;
  ActionQueue& actions_;
  BazelCache& cache_;
  ReapiClient cluster_;

  // This is held while uploading, since the other actions need the same headers.
  Mutex mutex_;
  // The cluster has had all that lies below these directories.
  absl::flat_hash_set<std::string> uploaded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
