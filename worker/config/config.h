// The worker's config file.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

#include "worker/config/toolchain_definition.h"
#include "worker/proxy/destination_policy.h"

namespace wheelfarm {

// A URL that starts with `original` is first tried with `url` in place of that prefix.
struct Mirror {
  std::string original;
  std::string url;
};

struct WorkerConfig {
  // Returns the defaults if `path` is empty.
  static absl::StatusOr<WorkerConfig> Load(const fs::path& path);

  // Returns the URLs of `original` on the mirrors, and then `original` itself.
  std::vector<std::string> WithMirrors(const std::string& original) const;

  // These two say how much of the machine to offer. Zero offers all of it.
  int64_t cores = 0;
  int64_t memory_mb = 0;
  // If this or `disk_limit_mb` is zero, the job's needs decide.
  int64_t cores_per_job = 0;
  // Whether to run compiles for other workers' builds while this worker has no job.
  bool helps = true;

  absl::Duration wall_time = absl::Hours(24);
  absl::Duration silence = absl::Hours(1);
  int64_t process_limit = 16384;
  int64_t disk_limit_mb = 0;
  int64_t log_limit_mb = 1024;

  absl::Duration keep_failed = absl::Hours(24);
  int64_t store_mb = 100'000;
  absl::Duration store_time = absl::Hours(30 * 24);

  // Its private hosts include those of the mirrors that are not on the public web.
  DownloadPolicy downloads;
  std::vector<Mirror> mirrors;
  // The certificates that downloads trust. It is empty if the machine has none.
  fs::path ca_file;
  // Where pip looks for packages. If it is empty, pip uses its default.
  std::string pip_index_url;
  bool download_toolchains = true;
  // The parts folder, or empty if there is none.
  fs::path parts;

  // A static qemu-x86_64, or empty if the machine has none.
  fs::path qemu;

  std::vector<fs::path> diagnosis_rules;
  // These are in order of preference. One is always named "host".
  std::vector<ToolchainDefinition> toolchains;
};

}  // namespace wheelfarm
