#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>

#include "common/base/mutex.h"
#include "coordinator/lab/columns.h"
#include "coordinator/submit/farm_planner.h"

namespace wheelfarm {

// What the farm would build of one column for one kind of machine.
struct CellPlan {
  // The release that the column stands for on that machine.
  std::string version;
  // If the plan is refused, this says why, and the spec is empty.
  std::string refusal;
  v1::Spec spec;
  std::string spec_id;
  std::string family_id;
  v1::OfficialWheel official;
  // The request that gives the spec.
  v1::Request request;
  // The farm knew no worker, so the spec may have CPU features that none can build with.
  bool knows_no_worker = false;
  // What the plan depends on besides the machine and the column.
  std::string conditions;
};

// Remembers a plan for each kind of machine and each column, since planning a large table takes seconds. It is
// thread-safe.
class PlanCache {
 public:
  PlanCache(const FarmPlanner& planner, const QueueReader& queue) : planner_(planner), queue_(queue) {}

  // Returns a text that changes whenever the plans of those columns may: with the kinds of worker, with a source tree
  // in the catalog, and every hour for what else the farm has.
  std::string Conditions(const std::vector<Column>& columns) const;

  // With `accept_outdated`, a plan from other conditions is returned rather than made again.
  std::shared_ptr<const CellPlan> Get(const LabMachine& machine, const Column& column, const std::string& conditions,
                                      bool accept_outdated);

  // Forgets the plans from other conditions.
  void DropOutdated(const std::string& conditions);

 private:
  CellPlan MakePlan(const LabMachine& machine, const Column& column) const;

  const FarmPlanner& planner_;
  const QueueReader& queue_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<const CellPlan>> plans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
