#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

#include "worker/relay/destination_policy.h"
#include "worker/toolchain/definition.h"

namespace wheelfarm {

// What starts with `original` is tried at `url` first.
struct Mirror {
  std::string original;
  std::string url;
};

struct WorkerConfig {
  // An empty path gives the defaults.
  static absl::StatusOr<WorkerConfig> Load(const fs::path& path);

  // Its copies on the mirrors, and then `original` itself.
  std::vector<std::string> WithMirrors(const std::string& original) const;

  // How much of the machine to offer; 0 for all of it.
  int64_t cores = 0;
  int64_t memory_mb = 0;
  // 0 leaves it to the job's needs, as for the disk limit.
  int64_t cores_per_job = 0;

  absl::Duration wall_time = absl::Hours(24);
  absl::Duration silence = absl::Hours(1);
  int64_t process_limit = 16384;
  int64_t disk_limit_mb = 0;
  int64_t log_limit_mb = 1024;

  absl::Duration keep_failed = absl::Hours(24);
  int64_t store_mb = 100'000;
  absl::Duration store_time = absl::Hours(30 * 24);

  // The mirrors' hosts are among its private ones.
  DownloadPolicy downloads;
  std::vector<Mirror> mirrors;
  // The certificates that downloads trust; empty if the machine has none.
  fs::path ca_file;
  // Where pip looks for packages; empty for its default.
  std::string pip_index_url;
  bool download_toolchains = true;
  // Empty if there is none.
  fs::path parts;

  // A static qemu-x86_64; empty if the machine has none.
  fs::path qemu;

  std::vector<fs::path> diagnosis_rules;
  // In order of preference. One is named "host".
  std::vector<ToolchainDefinition> toolchains;
};

}  // namespace wheelfarm
