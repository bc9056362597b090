#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/recipe/configure.h"
#include "common/recipe/plan.h"
#include "worker/attempt_context.h"
#include "worker/relay/download_proxy.h"
#include "worker/sandbox/disk_watch.h"
#include "worker/sandbox/sandbox.h"

namespace wheelfarm {

// A sandbox with the attempt's limits and a download proxy, running steps into the attempt's log.
class LoggedSandbox {
 public:
  // For the job's own code, with its toolchain's `layout`. `name` is that of its scratch directory.
  static absl::StatusOr<std::unique_ptr<LoggedSandbox>> ForJob(const AttemptContext& context, SandboxLayout layout,
                                                               const std::string& name);

  // For the worker's scripts and the administrator's commands.
  static absl::StatusOr<std::unique_ptr<LoggedSandbox>> ForPreparing(const AttemptContext& context,
                                                                     const SandboxLayout& layout);

  // A build failure unless the step exits with 0. The start and the end of its output go to `captured`, if that is
  // given.
  absl::Status Run(const Step& step, Environment environment = {}, std::string* captured = nullptr);

  // Runs a command of the worker's own, unlogged. INTERNAL unless it exits with 0.
  absl::Status Ask(const std::vector<std::string>& argv, Environment environment, ByteSink output);

  // Holds later steps to the attempt's disk limit in a directory of the host.
  void WatchDisk(const fs::path& directory) { disk_watch_.emplace(directory, context_.disk_limit_mb()); }

  // Adds to those that steps with Reach::kAllowedHosts may reach. Call it between steps.
  void Allow(const std::string& host) { proxy_.Allow(host); }

  // Of the last step that Run saw to its end.
  int last_exit_status() const { return last_exit_status_; }
  bool has_downloaded() const { return proxy_.was_used(); }
  Fd TakeCacheListener() { return sandbox_->TakeCacheListener(); }
  const SandboxLayout& layout() const { return layout_; }

 private:
  LoggedSandbox(const AttemptContext& context, SandboxLayout layout, std::unique_ptr<Sandbox> sandbox);
  absl::Status CheckDisk() const;
  void Remember(const Step& step, const Environment& environment) const;

  const AttemptContext& context_;
  const SandboxLayout layout_;
  std::unique_ptr<Sandbox> sandbox_;
  DownloadProxy proxy_;
  bool is_for_job_ = false;
  int last_exit_status_ = 0;
  std::optional<DiskWatch> disk_watch_;
};

}  // namespace wheelfarm
