#pragma once

#include <mutex>
#include <thread>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/setup.h"

namespace wheelfarm {

// What the toolchains in the worker's config have at present. While one is not as it was at the start, they are probed
// again and again, with growing pauses, so that the worker recovers from a passing fault. Thread-safe.
class InstalledToolchains {
 public:
  InstalledToolchains(const WorkerSetup& setup, const CancellationToken& stop);
  ~InstalledToolchains();

  // At the start. Returns the first toolchain's error.
  absl::Status Probe();

  // After a fault. One that fails is left out until it works again.
  void ProbeAgain();

  void Describe(v1::Worker& worker) const;

 private:
  absl::Status ProbeInto(v1::Worker& found) const;
  bool IsAsAtStart() const;
  void Watch();

  const WorkerSetup& setup_;
  const CancellationToken& stop_;
  mutable std::mutex mutex_;
  // Both have only toolchains, and are guarded by `mutex_`.
  v1::Worker at_start_;
  v1::Worker present_;
  CancellationToken ending_;
  std::thread watcher_;
};

}  // namespace wheelfarm
