// Slurm's own programs. An error's message is what the program said.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "coordinator/autoscale/slurm_config.h"

namespace wheelfarm {

// A worker's name is this and its allocation's id.
inline constexpr const char* kSlurmWorkerPrefix = "slurm-";

// "Job" is the farm's word for something else.
struct Allocation {
  std::string id;
  // As squeue has them, such as "PENDING" and "Resources".
  std::string state;
  std::string reason;
};

// One farm's allocations, which it knows by their name.
class SlurmCommands {
 public:
  SlurmCommands(const SlurmConfig& config, const fs::path& state);

  // Returns the allocation's id.
  absl::StatusOr<std::string> StartWorker(const std::string& invitation) const;
  // With those that ended in the last minutes.
  absl::StatusOr<std::vector<Allocation>> List() const;
  // Does nothing to one that has started meanwhile.
  absl::Status CancelPending(const std::string& id) const;

  fs::path LogOf(const std::string& id) const { return config_.logs / ("wheelfarm-slurm-" + id + ".log"); }

 private:
  const SlurmConfig& config_;
  const fs::path script_;
  const std::string name_;
};

}  // namespace wheelfarm
