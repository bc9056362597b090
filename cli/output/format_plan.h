// Formats plans and batches as text for people.
#pragma once

#include <string>

#include "common/format/format.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

std::string FormatPlan(const v1::PlanResponse& plan);

// Returns a row for each cell, and then the summary.
std::string FormatBatch(const v1::Batch& batch);

// Returns the rows of a table that give the verdict on the official wheel, or none if there is no verdict.
std::vector<TableRow> OfficialWheelRows(const v1::OfficialWheel& official);

}  // namespace wheelfarm
