#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <string>

#include "coordinator/db/job_records.h"
#include "coordinator/wheelhouse/plan_cache.h"
#include "coordinator/wheelhouse/wheel_matcher.h"

namespace wheelfarm {

// The user whose jobs fulfil the standing orders. No token can have this name.
inline constexpr const char* kOrdersUser = "standing orders";

// Works out whether each named machine has a wheel of each release. It is thread-safe.
class CoverageTable {
 public:
  struct Cell {
    v1::Coverage::Cell shown;
    // An order asks for a wheel that is lacking, and no job is making it.
    bool needs_submission = false;
  };

  CoverageTable(const Catalog& catalog, Database& database, const LabRegistry& lab, const WheelRepository& wheels,
                WheelMatcher& matcher, PlanCache& plans)
      : catalog_(catalog), database_(database), lab_(lab), wheels_(wheels), matcher_(matcher), plans_(plans) {}

  // Implements GetCoverage of farm.proto.
  absl::StatusOr<v1::Coverage> Get(const Caller& caller, const v1::CoverageRequest& request) const;

  absl::StatusOr<Cell> Evaluate(const LabMachine& machine, const Column& column, const CellPlan& plan,
                                const Candidates& candidates) const;

  // Remembers how the submission of a spec went, where the spec's own jobs do not show it: it failed, or was answered
  // with a wheel of another spec.
  void RecordSubmission(const std::string& spec_id, const absl::StatusOr<v1::SubmitResponse>& response);

 private:
  struct Submitted {
    std::string error;
    int64_t covering_job_id = 0;
  };

  absl::StatusOr<std::vector<Column>> ColumnsFor(const v1::CoverageRequest& request, const Lab& lab) const;
  absl::Status DescribeBuild(const LabMachine& machine, const CellPlan& plan, absl::Time order_time, Cell& cell) const;
  absl::Status DescribeBuiltWheel(const LabMachine& machine, bool may_repeat, Cell& cell) const;

  const Catalog& catalog_;
  Database& database_;
  const LabRegistry& lab_;
  const WheelRepository& wheels_;
  WheelMatcher& matcher_;
  PlanCache& plans_;
  mutable Mutex mutex_;
  std::map<std::string, Submitted> submitted_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
