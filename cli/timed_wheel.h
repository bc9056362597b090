// A wheel installed on this machine, for timing. It runs as the user, outside any sandbox, as it would after pip.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/cancellation.h"
#include "common/base/process.h"
#include "common/catalog/catalog.h"

namespace wheelfarm {

struct InstalledWheel {
  // In a new environment under `directory`. `python` may be empty, for the one of the wheel's version on PATH. Its
  // dependencies are that Python's if it has them all, and otherwise come from pip's index.
  static absl::StatusOr<InstalledWheel> Install(const fs::path& wheel, const std::string& python,
                                                const fs::path& directory, const Catalog& catalog,
                                                const CancellationToken& stop);

  std::string name;
  std::string module;
  fs::path directory;
};

// A Python process that has the wheel loaded, and waits to be asked.
class WheelTimer {
 public:
  static absl::StatusOr<WheelTimer> Start(const InstalledWheel& wheel, const CancellationToken& stop);

  // The best of some calls, in seconds. ABORTED with the reason if the process ends.
  absl::StatusOr<double> Time(const std::string& work);

 private:
  WheelTimer(const InstalledWheel& wheel, Process process, Fd questions, Fd answers, const CancellationToken& stop)
      : wheel_(wheel),
        process_(std::move(process)),
        questions_(std::move(questions)),
        answers_(std::move(answers)),
        stop_(stop) {}

  const InstalledWheel& wheel_;
  Process process_;
  Fd questions_;
  Fd answers_;
  const CancellationToken& stop_;
};

}  // namespace wheelfarm
