// A large farm has few kinds of worker and of job, so whether one fits the other is worked out once for each pair.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "coordinator/scheduler/toolchain_match.h"

namespace wheelfarm {

// A digest of all that UnmetRequirements and MatchToolchain may look at.
using Kind = uint64_t;
Kind ClassOf(const v1::Job& job);
Kind ClassOf(const v1::Worker& worker);

struct ByName {
  bool operator()(const v1::Worker* a, const v1::Worker* b) const {
    return std::tie(a->name(), a->id(), a) < std::tie(b->name(), b->id(), b);
  }
};

// Some workers, by kind. No set is empty.
using WorkersByClass = std::map<Kind, std::set<const v1::Worker*, ByName>>;

struct Feasibility {
  struct Layer {
    std::string key;
    std::string title;
    bool from_folder = false;
  };

  bool is_possible() const { return unmet_requirements.empty() && toolchain_obstacle.empty(); }

  std::vector<std::string> unmet_requirements;
  std::string toolchain_obstacle;
  // Those that the attempt would use.
  std::vector<Layer> layers;
};

// Not thread-safe.
class FeasibilityCache {
 public:
  // Call Clear when the stock's `stored` or `offered` has changed.
  explicit FeasibilityCache(const LayerInventory& inventory) : inventory_(inventory) {}

  // Of the job and each worker of one of a crew's kinds. It lasts until Clear.
  const Feasibility& Of(const v1::Job& job, Kind job_kind, const WorkersByClass::value_type& workers);

  void Clear() { fits_.clear(); }
  // Those of jobs and workers that have gone would otherwise pile up.
  void ClearIfLarge();

  const LayerInventory& inventory() const { return inventory_; }

 private:
  const LayerInventory& inventory_;
  absl::node_hash_map<std::pair<Kind, Kind>, Feasibility> fits_;
};

}  // namespace wheelfarm
