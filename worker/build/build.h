// Builds a wheel by running the plan of its spec in a sandbox.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "wheelfarm/v1/workers.pb.h"
#include "worker/build/repository_cache.h"
#include "worker/cache_relay/cache_relay.h"
#include "worker/execution_relay/execution_relay.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// Runs one build. Call Build or Preflight, once. Its arguments must outlive it.
class WheelBuilder {
 public:
  // `parallel_jobs` is the number of compiles that may run at once. The builder adds its commands to `record`. Once
  // the build step has run, even if it failed, the builder adds the actions' times and the peak memory to `profile`.
  WheelBuilder(const v1::Spec& spec, const ProbedToolchain& toolchain, int parallel_jobs, CacheSession& cache,
               const LayerClient& layers, SandboxFactory& sandboxes, TaskLog& log, v1::BuildRecord& record,
               v1::BuildProfile& profile);

  // Runs the whole plan, and moves the wheel to `destination`.
  absl::Status Build(const fs::path& destination);

  // Runs the plan up to and including its fetch step.
  absl::Status Preflight() { return RunInSandbox(/*stop_after_fetch=*/true).status(); }

 private:
  // Returns the sandbox's output directory, after the sandbox has ended.
  absl::StatusOr<fs::path> RunInSandbox(bool stop_after_fetch);

  absl::Status AllowPipIndex();
  absl::Status RunPlan(bool stop_after_fetch);
  absl::Status RunStep(const BuildStep& step, std::string& output);
  absl::Status ReplanForCheckout(Checkout checkout);
  absl::Status Fetch(std::size_t index, RepositoryCache& downloads);
  absl::Status UseRemadeArchives();
  void FillProfile(const fs::path& output, int64_t peak_memory_mb);

  // Plans the build step for remote execution, if the farm has helpers and the build can use them.
  absl::Status StartUsingHelpers();
  void StopUsingHelpers();

  const v1::Spec& spec_;
  const ProbedToolchain& toolchain_;
  CacheSession& cache_;
  const LayerClient& layers_;
  SandboxFactory& sandboxes_;
  TaskLog& log_;
  v1::BuildRecord& record_;
  v1::BuildProfile& profile_;
  const int parallel_jobs_;
  // The plan is made again whenever more is learnt about the source.
  ResolvedToolchain resolved_;
  BuildPlan plan_;
  Fd execution_listener_;
  std::unique_ptr<ExecutionRelay> execution_;
  std::unique_ptr<StepSandbox> sandbox_;
};

}  // namespace wheelfarm
