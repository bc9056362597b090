// Which of the workers that have room for a job is the best for it.
#pragma once

#include <cstdint>
#include <tuple>

#include "coordinator/scheduler/feasibility_cache.h"

namespace wheelfarm {

struct Candidate {
  const v1::Worker* worker;
  const Feasibility* fit;
  v1::Share share;
};

// Greater is better.
using WorkerScore = std::tuple<bool, int, int64_t, bool, unsigned, int, int, unsigned, int>;
WorkerScore ScoreWorker(const v1::Job& job, const Candidate& candidate, const LayerInventory& inventory);

}  // namespace wheelfarm
