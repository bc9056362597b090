// A large farm has few kinds of worker and of job, so whether one fits the other is worked out once for each pair.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "coordinator/scheduler/outfit.h"

namespace wheelfarm {

// A digest of all that LastingObstacles and OutfitOf may look at.
using Kind = uint64_t;
Kind KindOf(const v1::Job& job);
Kind KindOf(const v1::Worker& worker);

struct ByName {
  bool operator()(const v1::Worker* a, const v1::Worker* b) const {
    return std::tie(a->name(), a->id(), a) < std::tie(b->name(), b->id(), b);
  }
};

// Some workers, by kind. No set is empty.
using Crew = std::map<Kind, std::set<const v1::Worker*, ByName>>;

struct Fit {
  struct Layer {
    std::string key;
    std::string title;
    bool from_folder = false;
  };

  bool is_possible() const { return lasting_obstacles.empty() && toolchain_obstacle.empty(); }

  std::vector<std::string> lasting_obstacles;
  std::string toolchain_obstacle;
  // Those that the attempt would use.
  std::vector<Layer> layers;
};

// Not thread-safe.
class FitTable {
 public:
  // Call Clear when the stock's `stored` or `offered` has changed.
  explicit FitTable(const Stock& stock) : stock_(stock) {}

  // Of the job and each worker of one of a crew's kinds. It lasts until Clear.
  const Fit& Of(const v1::Job& job, Kind job_kind, const Crew::value_type& workers);

  void Clear() { fits_.clear(); }
  // Those of jobs and workers that have gone would otherwise pile up.
  void ClearIfLarge();

  const Stock& stock() const { return stock_; }

 private:
  const Stock& stock_;
  absl::node_hash_map<std::pair<Kind, Kind>, Fit> fits_;
};

}  // namespace wheelfarm
