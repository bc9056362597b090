#include "worker/toolchain/installed.h"

#include <spdlog/spdlog.h>

#include "common/base/backoff.h"
#include "common/base/digest.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

InstalledToolchains::InstalledToolchains(std::vector<ToolchainDefinition> definitions, SandboxLayout base_layout,
                                         fs::path work_directory, const CancellationToken& stop)
    : definitions_(std::move(definitions)),
      base_layout_(std::move(base_layout)),
      work_directory_(std::move(work_directory)),
      stop_(stop),
      watcher_([this] { Watch(); }) {}

InstalledToolchains::~InstalledToolchains() {
  shutdown_.Cancel();
  watcher_.join();
}

absl::Status InstalledToolchains::Probe() {
  v1::Worker found;
  absl::Status status = ProbeInto(found);
  const MutexLock lock(mutex_);
  initial_ = current_ = found;
  return status;
}

void InstalledToolchains::ProbeAgain() {
  v1::Worker found;
  if (const absl::Status status = ProbeInto(found); !status.ok()) spdlog::warn("{}", std::string(status.message()));
  const MutexLock lock(mutex_);
  current_ = found;
}

void InstalledToolchains::Describe(v1::Worker& worker) const {
  const MutexLock lock(mutex_);
  *worker.mutable_toolchains() = current_.toolchains();
}

absl::Status InstalledToolchains::ProbeInto(v1::Worker& found) const {
  absl::Status status;
  for (const ToolchainDefinition& definition : definitions_) {
    const absl::StatusOr<ProbedToolchain> probed =
        ProbeToolchain(definition, {}, base_layout_, work_directory_ / ("probe-" + RandomHex(4)), stop_);
    status.Update(probed.status());
    if (!probed.ok()) continue;
    if (!probed->warning.empty()) spdlog::warn("toolchain '{}': {}", definition.name, probed->warning);
    *found.add_toolchains() = probed->description;
  }
  return status;
}

bool InstalledToolchains::IsUnchanged() const {
  const MutexLock lock(mutex_);
  return current_.SerializeAsString() == initial_.SerializeAsString();
}

void InstalledToolchains::Watch() {
  constexpr Backoff kBackoff{.first = absl::Seconds(1), .max = absl::Minutes(5)};
  for (int failures = 0; !shutdown_.Wait(kBackoff.After(failures + 1));) {
    if (!IsUnchanged()) ProbeAgain();
    failures = IsUnchanged() ? 0 : failures + 1;
  }
}

}  // namespace wheelfarm
