#include "coordinator/batches.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/spec/assess.h"
#include "coordinator/intake.h"
#include "coordinator/store/batch_records.h"
#include "coordinator/submission.h"

namespace wheelfarm {

absl::StatusOr<v1::Batch> SubmitBatch(const Farm& farm, const v1::SubmitBatchRequest& request) {
  if (request.cells().empty()) return absl::InvalidArgumentError("the batch is empty; give it a cell");
  if (request.cells_size() > kMostCells) {
    return absl::FailedPreconditionError(
        absl::StrCat("the batch is over the limit of ", kMostCells, " cells; split it"));
  }
  Intake intake(farm.catalog, farm.blobs);
  v1::Batch batch;
  std::vector<std::pair<v1::Batch::Cell*, Order>> orders;
  for (const v1::SubmitBatchRequest::Cell& asked : request.cells()) {
    const absl::StatusOr<v1::PlanResponse> plan = intake.Assess(asked.request());
    RETURN_IF_ERROR(WithContext(plan.status(), absl::StrCat("cell ", batch.cells_size() + 1)));
    v1::Batch::Cell& cell = *batch.add_cells() = CellFor(asked.title(), *plan);
    if (plan->verdict() == kRefuse) continue;
    ASSIGN_OR_RETURN(Order order, intake.OrderFor(asked.request(), *plan));
    orders.emplace_back(&cell, std::move(order));
  }
  if (orders.empty())
    return absl::FailedPreconditionError("every cell is refused; the first because " + batch.cells(0).reasons());
  std::map<std::string, int64_t> job_by_spec;
  for (const auto& [cell, order] : orders) {
    if (!job_by_spec.contains(order.spec_id)) {
      ASSIGN_OR_RETURN(const v1::SubmitResponse response, SubmitOrder(farm, order, request.force()));
      job_by_spec[order.spec_id] = response.job().id();
    }
    cell->set_job_id(job_by_spec[order.spec_id]);
  }
  ASSIGN_OR_RETURN(const int64_t id, InsertBatch(farm.database, batch, absl::Now()));
  return ReadBatch(farm.database, id);
}

absl::StatusOr<v1::Batch> CancelBatch(const Farm& farm, int64_t id) {
  ASSIGN_OR_RETURN(const v1::Batch batch, ReadBatch(farm.database, id));
  // Waiting jobs first, or each freed worker would start the next.
  for (const v1::Job::State state : {v1::Job::WAITING, v1::Job::RUNNING}) {
    for (const v1::Batch::Cell& cell : batch.cells()) {
      const absl::Status status = cell.state() == state ? farm.dispatcher.Cancel(cell.job_id()) : absl::OkStatus();
      if (!absl::IsFailedPrecondition(status)) RETURN_IF_ERROR(status);  // It may have ended meanwhile.
    }
  }
  return ReadBatch(farm.database, id);
}

}  // namespace wheelfarm
