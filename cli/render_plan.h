// Plans and batches as text for people.
#pragma once

#include <string>

#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

std::string PlanText(const v1::PlanResponse& plan);

// A row for each cell, and the summary.
std::string BatchText(const v1::Batch& batch);

// "batch-3 is running: 6 cells, 2 succeeded, 3 waiting, 1 refused".
std::string BatchSummary(const v1::Batch& batch);

}  // namespace wheelfarm
