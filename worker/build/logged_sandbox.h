#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <string>

#include "common/spec/plan.h"
#include "worker/build/attempt_log.h"
#include "worker/config.h"
#include "worker/relay/download_proxy.h"
#include "worker/sandbox/sandbox.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// What every part of an attempt works with.
struct AttemptContext {
  const v1::Assignment& assignment;
  const WorkerConfig& config;
  const ProbedToolchain& toolchain;
  // The attempt's own. Its input/ is shown to the sandboxes.
  fs::path directory;
  absl::Time deadline;
  AttemptLog& log;
  const StopFlag& stop;

  fs::path input() const { return directory / "input"; }
};

// An error that is the build's or the wheel's own, so another try would end the same. Any other is the worker's.
inline absl::Status BuildFailure(absl::string_view message) { return absl::FailedPreconditionError(message); }
inline bool IsBuildFailure(const absl::Status& status) { return absl::IsFailedPrecondition(status); }

// A sandbox with its download proxy, running steps into the attempt's log.
class LoggedSandbox {
 public:
  // `name` is that of its scratch directory. `replacements` are as in SandboxLayout.
  static absl::StatusOr<std::unique_ptr<LoggedSandbox>> Start(const AttemptContext& context, const std::string& name,
                                                              const std::map<fs::path, fs::path>& replacements = {});

  // A build failure unless the step exits with 0. The start of its output goes to `captured`, if that is given.
  absl::Status Run(const Step& step, std::map<std::string, std::string> environment = {},
                   std::string* captured = nullptr);

  Fd TakeCacheListener() { return sandbox_->TakeCacheListener(); }
  const fs::path& output() const { return output_; }

 private:
  LoggedSandbox(const AttemptContext& context, std::unique_ptr<Sandbox> sandbox, fs::path output);

  const AttemptContext& context_;
  std::unique_ptr<Sandbox> sandbox_;
  fs::path output_;
  DownloadProxy proxy_;
};

}  // namespace wheelfarm
