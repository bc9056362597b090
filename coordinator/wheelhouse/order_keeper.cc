#include "coordinator/wheelhouse/order_keeper.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"

namespace wheelfarm {

absl::Status OrderKeeper::Tick() {
  const std::shared_ptr<const Lab> lab = parts_.lab.Get();
  absl::Status problems;
  const std::vector<Column> columns = OrderedColumns(*lab, parts_.catalog, problems);
  const std::string conditions = parts_.plans.Conditions(columns);
  ASSIGN_OR_RETURN(const int64_t revision, WheelRevision(parts_.database));
  // A pass each minute notices the rest, such as a user's job that stood in for an order's and was cancelled.
  const std::string summary = absl::StrCat(conditions, " ", revision, " ", absl::ToUnixSeconds(SteadyNow()) / 60);
  if (lab == last_lab_ && summary == last_summary_) return problems;

  std::set<int64_t> wanted;
  if (!columns.empty()) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const Candidates> candidates, parts_.matcher.Current());
    for (const auto& [name, machine] : lab->machines) {
      if (stop_.cancelled()) return absl::OkStatus();
      RETURN_IF_ERROR(Fulfil(machine, columns, *candidates, conditions, wanted));
    }
  }
  parts_.plans.DropOutdated(conditions);
  // A build of hours goes on if only its plan has changed, as it may when a worker leaves.
  RETURN_IF_ERROR(WithdrawUnwanted(v1::Job::WAITING, [&](int64_t id) { return !wanted.contains(id); }));
  if (lab != last_lab_) {
    RETURN_IF_ERROR(WithdrawUnwanted(v1::Job::RUNNING,
                                     [&](int64_t id) { return last_wanted_.contains(id) && !wanted.contains(id); }));
  }
  last_wanted_ = wanted;
  last_lab_ = lab;
  last_summary_ = summary;
  return problems;
}

absl::Status OrderKeeper::Fulfil(const LabMachine& machine, const std::vector<Column>& columns,
                                 const Candidates& candidates, const std::string& conditions,
                                 std::set<int64_t>& wanted) {
  std::vector<std::string> served;
  for (const Column& column : columns) {
    const std::shared_ptr<const CellPlan> plan =
        parts_.plans.Get(machine, column, conditions, /*accept_outdated=*/false);
    ASSIGN_OR_RETURN(const CoverageTable::Cell cell, parts_.table.Evaluate(machine, column, *plan, candidates));
    if (cell.shown.state() == v1::Coverage::Cell::SERVED) served.push_back(cell.shown.wheel_id());
    wanted.insert(cell.shown.job_id());
    if (!cell.needs_submission) continue;
    v1::SubmitRequest request;
    *request.mutable_request() = plan->request;
    request.mutable_request()->mutable_machines(0)->set_name(machine.name());
    request.set_priority(v1::Asker::LOW);
    const absl::StatusOr<v1::SubmitResponse> response = parts_.submitter.Submit(caller_, request);
    parts_.table.RecordSubmission(plan->spec_id, response);
    if (response.ok()) wanted.insert(response->job().id());
  }
  // Retention would remove a wheel that is not marked as offered, only to have it built again.
  const absl::Status listed = served.empty() ? absl::OkStatus() : parts_.index.Offer(machine.name(), served);
  return absl::IsNotFound(listed) ? absl::OkStatus() : listed;
}

absl::Status OrderKeeper::WithdrawUnwanted(v1::Job::State state, absl::FunctionRef<bool(int64_t)> is_unwanted) {
  ASSIGN_OR_RETURN(RowIdPage own, ListJobIds(parts_.database, {state}, kOrdersUser, {}, {.size = kMaxActiveJobs}));
  std::erase_if(own.row_ids, [&](int64_t id) { return !is_unwanted(id); });
  if (own.row_ids.empty()) return absl::OkStatus();
  return parts_.scheduler.Withdraw(own.row_ids, kOrdersUser, {caller_, "withdraw", "the jobs that no order needs"});
}

}  // namespace wheelfarm
