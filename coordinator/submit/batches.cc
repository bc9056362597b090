#include "coordinator/submit/batches.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/resolver/resolve.h"
#include "coordinator/db/batch_records.h"
#include "coordinator/db/build_records.h"
#include "coordinator/submit/request_resolver.h"
#include "coordinator/submit/submission.h"

namespace wheelfarm {

absl::StatusOr<v1::Batch> SubmitBatch(const Services& farm, const Caller& caller,
                                      const v1::SubmitBatchRequest& request) {
  if (request.cells().empty()) return absl::InvalidArgumentError("the batch is empty; give it a cell");
  if (request.cells_size() > kMaxCells) {
    return absl::FailedPreconditionError(
        absl::StrCat("the batch is over the limit of ", kMaxCells, " cells; split it"));
  }
  RequestResolver resolver(farm, caller);
  v1::Batch batch;
  batch.set_user(caller.name);
  SubmitCall call{caller, request.priority()};
  std::map<std::string, std::size_t> place_by_spec;
  std::vector<std::pair<v1::Batch::Cell*, std::size_t>> places;
  for (const v1::SubmitBatchRequest::Cell& asked : request.cells()) {
    const absl::StatusOr<v1::PlanResponse> plan = resolver.ResolveRequest(asked.request());
    RETURN_IF_ERROR(WithContext(plan.status(), absl::StrCat("cell ", batch.cells_size() + 1)));
    v1::Batch::Cell& cell = *batch.add_cells() = CellFor(asked.title(), *plan);
    if (plan->verdict() == kRefuse) continue;
    ASSIGN_OR_RETURN(JobTemplate job_template, resolver.OrderFor(asked.request(), *plan));
    const auto [place, is_new] = place_by_spec.try_emplace(job_template.spec_id, call.submissions.size());
    places.emplace_back(&cell, place->second);
    if (!is_new) continue;
    ASSIGN_OR_RETURN(call.submissions.emplace_back(), Prepare(farm, std::move(job_template), request.force()));
  }
  if (places.empty())
    return absl::FailedPreconditionError("every cell is refused; the first because " + batch.cells(0).reasons());
  call.store_with_jobs = [&](Sqlite& sqlite, const std::vector<int64_t>& job_ids) {
    for (const auto& [cell, place] : places) cell->set_job_id(job_ids[place]);
    ASSIGN_OR_RETURN(const int64_t id, InsertBatch(sqlite, batch, absl::Now()));
    batch.set_id(id);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(caller.check_connected());
  ASSIGN_OR_RETURN(const std::vector<v1::SubmitResponse> answers, farm.scheduler.Submit(call));
  RecordReuse(farm.database, caller.name, answers, absl::Now());
  return ReadBatch(farm.database, batch.id());
}

absl::StatusOr<v1::Batch> CancelBatch(const Services& farm, const Caller& caller, int64_t id) {
  ASSIGN_OR_RETURN(const v1::Batch batch, ReadBatch(farm.database, id));
  if (batch.user() != caller.name && !caller.is_administrator())
    return absl::PermissionDeniedError(
        absl::StrCat("batch-", id, " is ", batch.user(), "'s; they, or an administrator, can cancel it"));
  std::vector<int64_t> job_ids;
  for (const v1::Batch::Cell& cell : batch.cells()) job_ids.push_back(cell.job_id());
  RETURN_IF_ERROR(farm.scheduler.Withdraw(job_ids, batch.user(), {caller, "cancel", absl::StrCat("batch-", id)}));
  return ReadBatch(farm.database, id);
}

}  // namespace wheelfarm
