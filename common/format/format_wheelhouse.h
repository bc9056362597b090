// Formats official wheels, batches, named machines and orders for people. The command and the dashboard share this.
#pragma once

#include <string>
#include <vector>

#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/plan.pb.h"
#include "wheelfarm/v1/wheelhouse.pb.h"

namespace wheelfarm {

// Returns lines that say whether the official wheel runs there and what a build would add, or else why it does not run.
// The pip line is not among them.
std::vector<std::string> FormatOfficialWheel(const v1::OfficialWheel& official);

// Returns text such as "official wheel will do" or "not ordered".
std::string FormatCoverageState(v1::Coverage::Cell::State state);

// Returns a summary such as "batch-3 running: 6 cells, 1 refused, 2 succeeded, 3 waiting".
std::string FormatBatchSummary(const v1::Batch& batch);

// Returns the state of the cell's job, or else its verdict.
std::string FormatCellState(const v1::Batch::Cell& cell);

// Summarises a profile's CPU, GPUs, Python and glibc on one line.
std::string FormatProfileSummary(const v1::Machine& machine);

// Returns the flags of `wheelfarm order add` that make this order.
std::string FormatOrder(const v1::Order& order);

}  // namespace wheelfarm
