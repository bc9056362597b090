// Installs a wheel on this machine, and times workloads in it.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/cancellation.h"
#include "common/base/process.h"
#include "common/catalog/catalog.h"

namespace wheelfarm {

// A wheel in a virtual environment of its own.
struct InstalledWheel {
  // Creates the environment under `directory`. If `python` is empty, uses the one on PATH that has the wheel's version.
  // The wheel's dependencies come from that Python if it has them all, and otherwise from pip's index.
  static absl::StatusOr<InstalledWheel> Install(const fs::path& wheel, const std::string& python,
                                                const fs::path& directory, const Catalog& catalog,
                                                const CancellationToken& stop);

  std::string name;
  std::string module;
  fs::path python;
};

// The name under which a timer knows the user's own script.
inline constexpr const char* kScriptWorkload = "script";

// A Python process that has imported a wheel, and times a workload on each request.
class WheelTimer {
 public:
  // `script` is the user's own, or empty. `wheel` and `stop` must outlive the timer.
  static absl::StatusOr<WheelTimer> Start(const InstalledWheel& wheel, const fs::path& script,
                                          const CancellationToken& stop);

  // Returns the shortest of several runs, in seconds. Returns ABORTED, with the reason, if the process has exited.
  absl::StatusOr<double> Time(const std::string& workload);

 private:
  WheelTimer(const InstalledWheel& wheel, Process process, Fd requests, Fd replies, const CancellationToken& stop)
      : wheel_(wheel),
        process_(std::move(process)),
        requests_(std::move(requests)),
        replies_(std::move(replies)),
        stop_(stop) {}

  const InstalledWheel& wheel_;
  Process process_;
  Fd requests_;
  Fd replies_;
  const CancellationToken& stop_;
};

}  // namespace wheelfarm
