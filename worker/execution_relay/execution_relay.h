#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <memory>
#include <string>

#include "wheelfarm/v1/job.pb.h"
#include "worker/execution_relay/cache_methods.h"
#include "worker/execution_relay/local_slots.h"

namespace wheelfarm {

// Returns Bazel's --jobs for a build that runs `local_slots` compiles itself, in `memory_mb`.
int JobsWithHelpers(int local_slots, int helper_slots, int64_t memory_mb);

// Serves the Remote Execution API to a build's sandbox, which sees no credential. Each action goes to a helper or back
// to Bazel, whichever has room first. Bazel hears only of a helper's successes: on any failure, an exit code included,
// it is told to run the action itself. It is thread-safe.
class ExecutionRelay {
 public:
  struct Options {
    int local_slots = 0;
    int jobs = 0;
    fs::path temp_directory;
  };

  // `cache` names the executor, and must outlive the relay.
  static absl::StatusOr<std::unique_ptr<ExecutionRelay>> Start(Fd listener, CacheClient& cache, const Options& options);
  ~ExecutionRelay();

  void AddTo(v1::Progress& progress) const;
  void AddTo(v1::BuildProfile& profile) const;

  // Returns why an action first failed on a helper, or an empty string if none has.
  std::string first_failure() const;

 private:
  ExecutionRelay(CacheClient& cache, const Options& options);

  absl::Status Serve(SandboxCall& call);
  absl::Status Execute(SandboxCall& call, const bazel::ExecuteRequest& request);

  // Records a helper's answer, and returns whether to pass it on to Bazel.
  bool Accept(const bazel::Digest& action, const bazel::ExecuteResponse& response);

  CancellationToken closing_;
  ReapiClient coordinator_;
  LocalSlots slots_;
  RelayedCacheMethods cache_;

  mutable Mutex mutex_;
  std::map<std::string, v1::BuildProfile::Helper> helpers_ ABSL_GUARDED_BY(mutex_);
  int64_t failures_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string first_failure_ ABSL_GUARDED_BY(mutex_);
  // Bazel has been asked once to upload the inputs of these actions again.
  absl::flat_hash_set<std::string> reuploaded_ ABSL_GUARDED_BY(mutex_);

  std::unique_ptr<SandboxServer> server_;
};

}  // namespace wheelfarm
