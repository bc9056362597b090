#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

#include "common/base/network.h"
#include "worker/toolchain/definition.h"

namespace wheelfarm {

struct WorkerConfig {
  // An empty path gives the defaults.
  static absl::StatusOr<WorkerConfig> Load(const fs::path& path);

  // How much of the machine to offer; 0 for all of it.
  int64_t cores = 0;
  int64_t memory_mb = 0;
  absl::Duration wall_time = absl::Hours(24);
  absl::Duration silence = absl::Hours(1);
  // The lab's own servers that downloads may reach.
  std::vector<HostPort> private_hosts;
  // Where pip looks for packages; empty for its default.
  std::string pip_index_url;
  std::vector<fs::path> diagnosis_rules;
  // In order of preference. One is named "host".
  std::vector<ToolchainDefinition> toolchains;
};

}  // namespace wheelfarm
