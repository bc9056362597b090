#include "worker/toolchain/installed.h"

#include <spdlog/spdlog.h>

#include "common/base/digest.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

InstalledToolchains::InstalledToolchains(const WorkerSetup& setup, const CancellationToken& stop)
    : setup_(setup), stop_(stop), watcher_([this] { Watch(); }) {}

InstalledToolchains::~InstalledToolchains() {
  ending_.Cancel();
  watcher_.join();
}

absl::Status InstalledToolchains::Probe() {
  v1::Worker found;
  absl::Status status = ProbeInto(found);
  const std::lock_guard lock(mutex_);
  at_start_ = present_ = found;
  return status;
}

void InstalledToolchains::ProbeAgain() {
  v1::Worker found;
  if (const absl::Status status = ProbeInto(found); !status.ok()) spdlog::warn("{}", std::string(status.message()));
  const std::lock_guard lock(mutex_);
  present_ = found;
}

void InstalledToolchains::Describe(v1::Worker& worker) const {
  const std::lock_guard lock(mutex_);
  *worker.mutable_toolchains() = present_.toolchains();
}

absl::Status InstalledToolchains::ProbeInto(v1::Worker& found) const {
  absl::Status status;
  for (const ToolchainDefinition& definition : setup_.config.toolchains) {
    const absl::StatusOr<ProbedToolchain> probed =
        ProbeToolchain(definition, {}, setup_.layout, setup_.work_directory / ("probe-" + RandomHex(4)), stop_);
    status.Update(probed.status());
    if (!probed.ok()) continue;
    if (!probed->warning.empty()) spdlog::warn("toolchain '{}': {}", definition.name, probed->warning);
    *found.add_toolchains() = probed->description;
  }
  return status;
}

bool InstalledToolchains::IsAsAtStart() const {
  const std::lock_guard lock(mutex_);
  return present_.SerializeAsString() == at_start_.SerializeAsString();
}

void InstalledToolchains::Watch() {
  constexpr absl::Duration kFirstPause = absl::Seconds(1);
  constexpr absl::Duration kMaxPause = absl::Minutes(5);
  for (absl::Duration pause = kFirstPause; !ending_.Wait(pause);) {
    if (!IsAsAtStart()) ProbeAgain();
    pause = IsAsAtStart() ? kFirstPause : std::min(2 * pause, kMaxPause);
  }
}

}  // namespace wheelfarm
