#pragma once

#include <absl/status/status.h>

#include <thread>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/mutex.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/config/toolchain_definition.h"
#include "worker/sandbox/layout.h"

namespace wheelfarm {

// Tracks what the toolchains in the worker's config currently have. While any differs from how it was at the start,
// they are probed again with backoff, so that the worker recovers from a transient fault. It is thread-safe.
class InstalledToolchains {
 public:
  // Each probe gets a scratch directory in `work_directory`.
  InstalledToolchains(std::vector<ToolchainDefinition> definitions, SandboxLayout base_layout, fs::path work_directory,
                      const CancellationToken& stop);
  ~InstalledToolchains();

  // Call this once, at the start. Returns the error of the first toolchain that fails.
  absl::Status Probe();

  // Call this after a fault. A toolchain that fails is left out until it works again.
  void ProbeAgain();

  void Describe(v1::Worker& worker) const;

 private:
  absl::Status ProbeInto(v1::Worker& found) const;
  bool IsUnchanged() const;
  void Watch();

  const std::vector<ToolchainDefinition> definitions_;
  const SandboxLayout base_layout_;
  const fs::path work_directory_;
  const CancellationToken& stop_;
  mutable Mutex mutex_;
  // In both of these, only the toolchains are set.
  v1::Worker initial_ ABSL_GUARDED_BY(mutex_);
  v1::Worker current_ ABSL_GUARDED_BY(mutex_);
  CancellationToken shutdown_;
  std::thread watcher_;
};

}  // namespace wheelfarm
