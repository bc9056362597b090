// Runs the steps of a task in sandboxes, with the task's limits, a download proxy and the task's log.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/recipe/configure.h"
#include "common/recipe/plan.h"
#include "wheelfarm/worker/failed_step.pb.h"
#include "worker/proxy/download_proxy.h"
#include "worker/sandbox/sandbox.h"
#include "worker/task/task.h"

namespace wheelfarm {

// The settings that all the sandboxes of one task share.
struct SandboxOptions {
  // The task's own directory. It gets the scratch directories, and must have the subdirectory "input".
  fs::path directory;
  // What the layout of a sandbox without a toolchain starts from.
  SandboxLayout base_layout;
  SandboxLimits limits;
  int64_t disk_limit_mb = 0;
  absl::Duration max_silence = absl::InfiniteDuration();
  DownloadPolicy downloads;
  // The task's own code may also download from these hosts, and from that of `pip_index_url`.
  std::vector<std::string> task_hosts;
  // If this is empty, pip uses its default index.
  std::string pip_index_url;

  // Returns the directory that the task's own code sees as kInputDirectory.
  fs::path input() const { return directory / "input"; }
};

// A sandbox that runs one step after another. It is not thread-safe.
class StepSandbox {
 public:
  struct Exit {
    int status = 0;
    // The line of the step's output that best explains a failure.
    std::string error_line;
  };

  // Runs a step into the log. Returns a build failure if the step exits with an error or exceeds a limit. If `captured`
  // is given, it receives the start and the end of the output.
  absl::Status Run(const BuildStep& step, Environment environment = {}, std::string* captured = nullptr);

  // Runs one of the worker's own commands, with no network. Returns INTERNAL unless the command exits with 0.
  absl::Status RunUnlogged(const std::vector<std::string>& argv, Environment environment, std::string& output);

  // Applies the disk limit to a directory of the host, for all later steps.
  void LimitDiskUse(const fs::path& directory) { disk_monitor_.emplace(directory, options_.disk_limit_mb); }

  // Lets steps with NetworkPolicy::kAllowedHosts download from `host` too.
  void AllowHost(const std::string& host) { proxy_.Allow(host); }

  // Returns how the last step of Run exited. It is all zero and empty if that step was stopped.
  const Exit& last_exit() const { return last_exit_; }
  int64_t peak_memory_mb() const { return sandbox_->peak_memory_mb(); }
  bool has_downloaded() const { return proxy_.was_used(); }
  CacheListeners TakeCacheListeners() { return sandbox_->TakeCacheListeners(); }

  // Has later steps call `add` with each progress that they report, for what their output does not say. It may be null.
  void AddToProgress(std::function<void(v1::Progress&)> add) { add_to_progress_ = std::move(add); }
  const SandboxLayout& layout() const { return layout_; }

 private:
  friend class SandboxFactory;
  StepSandbox(const SandboxOptions& options, const TaskControl& task, SandboxLayout layout,
              std::unique_ptr<Sandbox> sandbox);
  absl::Status CheckDisk() const;
  void SaveAsLastStep(const BuildStep& step, const Environment& environment) const;

  const SandboxOptions& options_;
  const TaskControl& task_;
  const SandboxLayout layout_;
  std::unique_ptr<Sandbox> sandbox_;
  DownloadProxy proxy_;
  // This is null unless the sandbox runs the task's own code.
  worker::FailedStep* last_step_ = nullptr;
  Exit last_exit_;
  std::function<void(v1::Progress&)> add_to_progress_;
  std::optional<DiskMonitor> disk_monitor_;
};

// Starts the sandboxes of one task, and must outlive them. Its const methods are thread-safe.
class SandboxFactory {
 public:
  SandboxFactory(SandboxOptions options, const TaskControl& task) : options_(std::move(options)), task_(task) {}

  // Starts a sandbox for the task's own code, over a toolchain's `layout`. `name` names its scratch directory.
  absl::StatusOr<std::unique_ptr<StepSandbox>> StartForTaskCode(SandboxLayout layout, const std::string& name);

  // Starts a sandbox for the worker's scripts and the administrator's commands, with exactly that layout.
  absl::StatusOr<std::unique_ptr<StepSandbox>> StartForTools(const SandboxLayout& layout) const;

  const SandboxOptions& options() const { return options_; }
  // Returns what a debug shell needs to repeat the last step of the task's own code. It has no name if none has run.
  const worker::FailedStep& last_step() const { return last_step_; }

 private:
  const SandboxOptions options_;
  const TaskControl task_;
  worker::FailedStep last_step_;
};

}  // namespace wheelfarm
