// The list of batches, the page of one batch, and the form that submits a matrix.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "common/format/format_wheelhouse.h"
#include "common/machine/profile.h"
#include "common/matrix/matrix.h"
#include "common/request/request_flags.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/db/batch_records.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

constexpr int kBatchesPerPage = 30;
// The parser of TOML recurses once for each part of a dotted key.
constexpr std::size_t kMaxMatrixFormBytes = 8 << 10;

View BatchSummaryView(const v1::Batch& batch) {
  const std::string summary = FormatBatchSummary(batch);
  return {{"id", batch.id()},
          {"state", FormatEnumName(v1::Job::State_Name(batch.state()))},
          {"summary", batch.id() == 0 ? summary : summary.substr(summary.find(": ") + 2)},
          {"user", batch.user()},
          {"ago", Ago(batch.create_time())},
          {"time", ExactTime(batch.create_time())}};
}

Views BatchCellViews(const v1::Batch& batch) {
  Views cells;
  for (const v1::Batch::Cell& cell : batch.cells()) {
    cells.push_back({{"title", cell.title()},
                     {"state", FormatCellState(cell)},
                     {"job_id", cell.job_id() == 0 ? "" : absl::StrCat(cell.job_id())},
                     {"reasons", Capitalize(cell.reasons())}});
  }
  return cells;
}

absl::StatusOr<v1::Request> RequestOfCell(const MatrixCell& cell) {
  v1::Request request;
  for (const auto& [flag, values] : cell.args) {
    const bool is_list = flag == "caps" || flag == "isa";
    for (const std::string& value : is_list ? std::vector{absl::StrJoin(values, " ")} : values) {
      if (flag == "sample") {
        request.set_sample(true);
      } else if (flag == "for" && IsMachineName(value)) {
        request.add_machine_names(value);
      } else if (!SetTextField(flag, PrintableLine(value), request)) {
        return absl::InvalidArgumentError(absl::StrCat("the matrix has ", flag, " = ", Quoted(value),
                                                       ", which needs your own machine; use 'wheelfarm submit -f'"));
      }
    }
  }
  return request;
}

absl::StatusOr<v1::SubmitBatchRequest> ReadMatrixForm(const WebCall& call, const Catalog& catalog) {
  const std::string text = DecodeTextFile(FieldValue(call.fields, "matrix"));
  if (text.size() > kMaxMatrixFormBytes)
    return absl::InvalidArgumentError("the matrix is over this form's limit of 8 KiB; use 'wheelfarm submit -f'");
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Parse(text, "the matrix"));
  ASSIGN_OR_RETURN(const std::vector<MatrixCell> cells, ParseMatrix(file, "the matrix", catalog));
  ASSIGN_OR_RETURN(auto request,
                   MessageFrom<v1::SubmitBatchRequest>({{"priority", FieldValue(call.fields, "priority")}}, catalog));
  for (const MatrixCell& cell : cells) {
    v1::SubmitBatchRequest::Cell& added = *request.add_cells();
    added.set_title(cell.title);
    ASSIGN_OR_RETURN(*added.mutable_request(), RequestOfCell(cell));
  }
  return request;
}

// Submits the form's matrix, or only gives each cell's verdict.
absl::StatusOr<v1::Batch> RunMatrixForm(const BatchPages& pages, const WebCall& call) {
  ASSIGN_OR_RETURN(const v1::SubmitBatchRequest request, ReadMatrixForm(call, pages.planner.catalog()));
  if (FieldValue(call.fields, "dry_run").empty()) return pages.submitter.SubmitBatch(call.caller, request);
  v1::Batch verdicts;
  for (const v1::SubmitBatchRequest::Cell& cell : request.cells()) {
    RETURN_IF_ERROR(call.caller.check_connected());
    const absl::StatusOr<v1::PlanResponse> plan = pages.planner.Plan(cell.request(), PlanDetail::kVerdict);
    RETURN_IF_ERROR(WithContext(plan.status(), "the cell " + cell.title()));
    *verdicts.add_cells() = MakeBatchCell(cell.title(), *plan);
  }
  return verdicts;
}

absl::StatusOr<HttpResponse> ShowBatches(const BatchPages& pages, const WebCall& call, const HttpFields& query,
                                         View view) {
  ASSIGN_OR_RETURN(auto request,
                   MessageFrom<v1::ListBatchesRequest>(WithoutFields(query, {"newer"}), pages.planner.catalog()));
  request.set_page_size(kBatchesPerPage);
  ASSIGN_OR_RETURN(const v1::ListBatchesResponse page, ListBatches(pages.database, request));
  for (const v1::Batch& batch : page.batches()) view["batches"].list.push_back(BatchSummaryView(batch));
  AddPaging(query, page.next_page_token(), view);
  for (const char* word : {"normal", "low", "high"})
    view["priorities"].list.push_back({{"text", word}, {"is_chosen", FieldValue(call.fields, "priority") == word}});
  AddTyped(call.fields, view);
  return pages.frame.Show(call, "batches", "Batches", std::move(view));
}

}  // namespace

absl::StatusOr<HttpResponse> BatchPages::List(const WebCall& call) const {
  return ShowBatches(*this, call, call.fields, {{"is_live", true}});
}

absl::StatusOr<HttpResponse> BatchPages::Show(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  ASSIGN_OR_RETURN(const v1::Batch batch, ReadBatch(database, id));
  const bool is_own = call.session && (call.caller.is_administrator() || call.caller.name == batch.user());
  const auto has_ended_badly = [](const v1::Batch::Cell& cell) {
    return cell.state() == v1::Job::FAILED || cell.state() == v1::Job::CANCELLED;
  };
  View view = BatchSummaryView(batch);
  view.insert({{"is_live", true},
               {"cells", BatchCellViews(batch)},
               {"may_retry", is_own && absl::c_any_of(batch.cells(), has_ended_badly)},
               {"may_cancel", is_own && (batch.state() == v1::Job::WAITING || batch.state() == v1::Job::RUNNING)}});
  return frame.Show(call, "batch", absl::StrCat("Batch ", id), std::move(view));
}

absl::StatusOr<HttpResponse> BatchPages::Submit(const WebCall& call) const {
  const absl::StatusOr<v1::Batch> batch = RunMatrixForm(*this, call);
  if (batch.ok() && batch->id() != 0) return GoTo(call, absl::StrCat("batches/", batch->id()));
  View view = {{"problem", Capitalize(PrintableLine(batch.status().message(), 6000))}};
  if (batch.ok()) view.insert({{"verdicts", FormatBatchSummary(*batch)}, {"cells", BatchCellViews(*batch)}});
  ASSIGN_OR_RETURN(HttpResponse page, ShowBatches(*this, call, {}, std::move(view)));
  page.status = HttpStatusFor(batch.status().code());
  return page;
}

absl::StatusOr<HttpResponse> BatchPages::Retry(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  RETURN_IF_ERROR(submitter.RetryBatch(call.caller, id).status());
  return GoTo(call, absl::StrCat("batches/", id));
}

absl::StatusOr<HttpResponse> BatchPages::Cancel(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  RETURN_IF_ERROR(submitter.CancelBatch(call.caller, id).status());
  return GoTo(call, absl::StrCat("batches/", id));
}

}  // namespace wheelfarm
