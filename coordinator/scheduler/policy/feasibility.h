// Whether a worker can run a job at all, and whether it has the capacity now.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "coordinator/scheduler/policy/toolchain_match.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// Returns what the worker permanently lacks for the job, such as "the CPU lacks avx512f". GPUs matter only for a GPU
// check.
std::vector<std::string> UnmetRequirements(const v1::Job& job, const v1::Worker& worker);
// Returns why the worker's free disk is too small for the job, or an empty string.
std::string DiskObstacle(const v1::Job& job, const v1::Worker& worker);

// Returns whether the job failed on this worker in a way that another might not, or twice through the worker's fault.
bool HasFailedOn(const v1::Job& job, const v1::Worker& worker);

// Returns whether the job's last attempt still has its share of the worker.
bool IsStillStopping(const v1::Job& job, const v1::Worker& worker);

// The sum of the shares that a worker has given to jobs.
struct WorkerLoad {
  static WorkerLoad Of(const v1::Worker& worker);
  void Add(const v1::Share& share);
  bool HasIdleCore(const v1::Worker& worker) const { return jobs == 0 || cores < worker.machine().cores(); }

  int jobs = 0;
  int64_t cores = 0;
  int64_t memory_mb = 0;
  int64_t disk_mb = 0;
};

// Returns the share that the job would get of a worker with that load. Returns nothing if that is under half of what it
// would get of the idle worker, since a build of hours is better off waiting.
std::optional<v1::Share> AvailableShare(const v1::Job& job, const v1::Worker& worker, const WorkerLoad& load);

// A digest of every field of a job or a worker that UnmetRequirements and MatchToolchain may read.
using EquivalenceClass = uint64_t;
EquivalenceClass ClassOf(const v1::Job& job);
EquivalenceClass ClassOf(const v1::Worker& worker);

struct ByName {
  bool operator()(const v1::Worker* a, const v1::Worker* b) const {
    return std::tie(a->name(), a->id(), a) < std::tie(b->name(), b->id(), b);
  }
};

// Workers grouped by class. No set is empty.
using WorkersByClass = std::map<EquivalenceClass, std::set<const v1::Worker*, ByName>>;

struct Feasibility {
  struct Layer {
    std::string key;
    std::string title;
    bool from_folder = false;
  };

  bool is_feasible() const { return unmet_requirements.empty() && toolchain_obstacle.empty(); }

  std::vector<std::string> unmet_requirements;
  std::string toolchain_obstacle;
  // The layers that the attempt would use.
  std::vector<Layer> layers;
};

// A large farm has few classes of job and of worker, so feasibility is computed once for each pair. It is not
// thread-safe.
class FeasibilityCache {
 public:
  // Call Clear whenever the inventory's `stored` or `offered` changes.
  explicit FeasibilityCache(const LayerInventory& inventory) : inventory_(inventory) {}

  // The result holds for every worker of the class, and stays valid until Clear.
  const Feasibility& Of(const v1::Job& job, EquivalenceClass job_class, const WorkersByClass::value_type& workers);

  void Clear() { entries_.clear(); }
  // Bounds the memory that entries for departed jobs and workers take.
  void ClearIfLarge();

  const LayerInventory& inventory() const { return inventory_; }

 private:
  const LayerInventory& inventory_;
  absl::node_hash_map<std::pair<EquivalenceClass, EquivalenceClass>, Feasibility> entries_;
};

// Returns the spec's CPU features that the machine lacks.
std::vector<std::string> MissingCpuFeatures(const v1::Spec& spec, const v1::Machine& machine);

}  // namespace wheelfarm
