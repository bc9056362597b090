// Which worker gets which job.
#pragma once

#include <vector>

#include "coordinator/scheduler/scheduler_view.h"

namespace wheelfarm {

struct Placement {
  const v1::Job* job;
  const v1::Worker* worker;
  v1::Supply supply;
  v1::Share share;
};

// Gives each job, in its turn, the best worker that has room for it. A job that none can build holds up no other. One
// that would prepare a layer waits while another is preparing it.
//
// A job that lacks only room when its turn comes has a worker kept for it, one for each user, which is noted in the
// job. Others start there only if they should end before it is clear anyway; or, three times, if their turn has come
// to be earlier. So small jobs do not starve a large one, and a matrix of large ones does not hold up a newcomer.
std::vector<Placement> PlaceJobs(const SchedulerView& view);

// Whether an open worker has room for it. Much quicker than PlaceJobs, on a long queue.
bool MayStartNow(const ActiveJob& active, const SchedulerView& view);

// Whether one of the crew that `is_eligible` could take the job, now or once it has room.
bool SomeWorkerFits(
    const v1::Job& job, const WorkersByClass& crew, FeasibilityCache& fits,
    absl::FunctionRef<bool(const v1::Worker&)> is_eligible = [](const v1::Worker&) { return true; });

// A worker that is suspect does not get the job while another could have it.
bool IsLeftOut(const v1::Job& job, const v1::Worker& worker, const SchedulerView& view);

// A layer of the fit that another job is preparing, or null.
const Feasibility::Layer* AwaitedLayer(const Feasibility& fit, const LayerInventory& inventory,
                                       const std::map<std::string, int64_t>& preparing);

}  // namespace wheelfarm
