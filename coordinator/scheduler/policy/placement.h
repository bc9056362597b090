// Decides which worker gets which job.
#pragma once

#include <vector>

#include "coordinator/scheduler/policy/scheduler_view.h"

namespace wheelfarm {

struct Placement {
  const v1::Job* job;
  const v1::Worker* worker;
  v1::Supply supply;
  v1::Share share;
};

// Gives each waiting job, in fair-share order, the best worker that has the capacity for it. A job that no worker can
// run blocks no other. A job that would prepare a layer waits while another job is preparing that layer.
//
// If a job lacks only capacity when it reaches the front, a worker is reserved for it and recorded in the job. Each
// user can have one reservation. Another job starts on a reserved worker only if it should end before that worker's
// current jobs do (backfill), or, three times for each reservation, if it has moved ahead in the queue. So small jobs
// do not starve a large one, and a matrix of large ones does not block a newcomer.
std::vector<Placement> PlaceJobs(const SchedulerView& view);

// Returns whether some open worker has the capacity for the job. This is much quicker than PlaceJobs on a long queue.
bool MayStartNow(const ActiveJob& active, const SchedulerView& view);

// Returns whether an eligible worker could take the job, now or once it has the capacity.
bool AnyWorkerFits(
    const v1::Job& job, const WorkersByClass& workers_by_class, FeasibilityCache& feasibility,
    absl::FunctionRef<bool(const v1::Worker&)> is_eligible = [](const v1::Worker&) { return true; });

// Returns whether the job has failed on this worker and another worker could take it.
bool IsExcluded(const v1::Job& job, const v1::Worker& worker, const SchedulerView& view);

// Returns a layer that the attempt would need and another job is preparing, or null.
const Feasibility::Layer* FindLayerInPreparation(const Feasibility& feasibility, const LayerInventory& inventory,
                                                 const std::map<std::string, int64_t>& preparing);

}  // namespace wheelfarm
