// The [slurm] settings, and running Slurm's own programs.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/config_file.h"

namespace wheelfarm {

// The [slurm] table of the coordinator's config. docs/configuration.md describes the keys.
struct SlurmConfig {
  // Errors are recorded in the ConfigFile.
  static SlurmConfig Read(const ConfigFile& table);

  std::string partition;
  std::string account;
  // This is a count such as "1" or "a100:1", or empty for none.
  std::string gpus;
  int64_t cores = 16;
  int64_t memory_mb = 48'000;
  int64_t minutes = 24 * 60;
  std::vector<std::string> sbatch_flags;

  int64_t max_workers = 4;
  int64_t idle_seconds = 300;
  int64_t hand_back_seconds = 120;
  int64_t poll_seconds = 10;
  // Helpers are started for a build whose compiles have queued this long. Zero starts none.
  int64_t helpers_after_seconds = 120;

  // These are paths on the nodes. All but `logs` may be empty, and `scratch` may name the node's variables.
  fs::path worker;
  fs::path worker_config;
  std::string scratch;
  fs::path logs;
};

// A worker's name is this prefix and its allocation's id.
inline constexpr const char* kSlurmWorkerPrefix = "slurm-";

// A job of Slurm's. The farm uses the word "job" for its own.
struct Allocation {
  std::string id;
  // These are squeue's words, such as "PENDING" and "Resources".
  std::string state;
  std::string reason;
};

// Starts, lists and cancels one farm's allocations, which it knows by their job name. An error's message is the output
// of the Slurm program that failed.
class SlurmCommands {
 public:
  // `installer` is Installer::Command. If it is empty, the nodes must have the worker at the coordinator's own path.
  SlurmCommands(const SlurmConfig& config, const fs::path& state, std::string installer);

  // Returns the allocation's id.
  absl::StatusOr<std::string> StartWorker(const std::string& invitation) const;
  // The list includes allocations that ended in the last minutes.
  absl::StatusOr<std::vector<Allocation>> List() const;
  // Does nothing to an allocation that has started meanwhile.
  absl::Status CancelPending(const std::string& id) const;

  fs::path LogOf(const std::string& id) const { return config_.logs / ("wheelfarm-slurm-" + id + ".log"); }

 private:
  const SlurmConfig& config_;
  const std::string installer_;
  const fs::path script_;
  const std::string name_;
};

}  // namespace wheelfarm
