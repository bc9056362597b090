// Formats plans and batches as text for people.
#pragma once

#include <string>

#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

std::string FormatPlan(const v1::PlanResponse& plan);

// Returns a row for each cell, and then the summary.
std::string FormatBatch(const v1::Batch& batch);

// Returns a summary such as "batch-3 running: 6 cells, 1 refused, 2 succeeded, 3 waiting", with no line break.
std::string FormatBatchSummary(const v1::Batch& batch);

}  // namespace wheelfarm
