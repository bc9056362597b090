#pragma once

#include <string>
#include <vector>

#include "common/base/config_file.h"

namespace wheelfarm {

// The [slurm] table; docs/configuration.md describes the keys.
struct SlurmConfig {
  // Errors go to the file.
  static SlurmConfig Read(const ConfigFile& table);

  std::string partition;
  std::string account;
  // "1", or "a100:1"; empty for none.
  std::string gpus;
  int64_t cores = 16;
  int64_t memory_mb = 48'000;
  int64_t minutes = 24 * 60;
  std::vector<std::string> sbatch_flags;

  int64_t max_workers = 4;
  int64_t idle_seconds = 300;
  int64_t hand_back_seconds = 120;
  int64_t poll_seconds = 10;

  // These are paths on the nodes.
  fs::path worker;
  fs::path worker_config;
  fs::path scratch;
  fs::path logs;
};

}  // namespace wheelfarm
