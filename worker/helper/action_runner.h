#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/reapi/client.h"
#include "wheelfarm/v1/helpers.pb.h"
#include "worker/helper/input_tree.h"
#include "worker/sandbox/sandbox.h"

namespace wheelfarm {

// Runs one build's actions, one at a time, in a sandbox that has the toolchain and no network. The sandbox is kept from
// one action to the next, but no process is. Use it from one thread, since a sandbox ends with the thread that made it.
class ActionRunner {
 public:
  struct Options {
    // The toolchain's layout, with a scratch directory of this runner's own.
    SandboxLayout layout;
    // Each action's lease sets the limit on memory.
    SandboxLimits limits;
    absl::Duration max_duration;
    // This is called before and during each action, and an error from it ends the action.
    std::function<absl::Status()> check;
  };

  ActionRunner(Options options, ReapiClient& cache, InputCache& inputs);

  // Runs the action and uploads its outputs. The report has an exit code only if the command itself ended with one.
  v1::FinishActionRequest Run(const v1::ActionLease& lease, const CancellationToken& stop);

 private:
  absl::StatusOr<bazel::ActionResult> Execute(const v1::ActionLease& lease, const CancellationToken& stop);
  absl::StatusOr<bazel::Command> ReadCommand(const bazel::Digest& digest, const CancellationToken& stop);
  absl::Status PrepareSandbox(int64_t memory_mb);
  absl::StatusOr<int> AwaitExit(absl::Duration timeout, const CancellationToken& stop);
  absl::Status CollectOutputs(const bazel::Command& command, bazel::ActionResult& result,
                              std::vector<ReapiClient::Upload>& uploads, const CancellationToken& stop) const;

  const Options options_;
  ReapiClient& cache_;
  InputCache& inputs_;
  InputTree tree_;
  std::unique_ptr<Sandbox> sandbox_;
  int64_t sandbox_memory_mb_ = 0;
  // A toolchain may lie under /tmp, and removing its mount point would unmount it.
  std::vector<fs::path> mount_points_in_tmp_;
  bool ran_out_of_memory_ = false;
};

}  // namespace wheelfarm
