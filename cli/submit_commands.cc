// Submitting one request, or a matrix of them.
#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <iostream>
#include <set>

#include "cli/commands.h"
#include "cli/matrix.h"
#include "cli/planner.h"
#include "cli/render.h"
#include "cli/render_plan.h"
#include "cli/request_reader.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {
namespace {

absl::StatusOr<FarmAccess> OpenLabFarm(const UserSettings& settings, const CancellationToken& stop) {
  if (settings.coordinator) return FarmAccess::Open(settings, stop);
  return absl::UnavailableError(
      "no coordinator is set; set WHEELFARM_COORDINATOR, or use 'wheelfarm build' to build on this machine");
}

absl::Status SubmitOne(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const v1::SubmitRequest request, PrepareSubmission(options, farm));
  ASSIGN_OR_RETURN(const v1::SubmitResponse response, farm.client().Submit(request));
  AnnounceSubmission(response);
  if (response.job().state() == v1::Job::WAITING) std::cerr << "waiting: " << FormatWait(response.job()) << '\n';
  std::cout << (options.json ? Json(response) : std::to_string(response.job().id()) + "\n");
  return absl::OkStatus();
}

void PrintSubmittedBatch(const Options& options, const v1::Batch& batch) {
  std::set<int64_t> jobs;
  for (const v1::Batch::Cell& cell : batch.cells()) {
    if (cell.verdict() == kRefuse)
      std::cerr << PrintableLine(absl::StrCat("refused: ", cell.title(), ": ", cell.reasons())) << '\n';
    if (cell.job_id() != 0 && jobs.insert(cell.job_id()).second && !options.json) std::cout << cell.job_id() << '\n';
  }
  if (options.json) std::cout << Json(batch);
  std::cerr << BatchSummary(batch) << "; 'wheelfarm status batch-" << batch.id() << "' shows them\n";
}

absl::Status SubmitMatrix(const Options& options, const UserSettings& settings, const CancellationToken& stop) {
  if (!options.spec.empty())
    return absl::InvalidArgumentError(
        absl::StrCat("-f takes the whole request from its file; move --", options.spec.begin()->first, " there"));
  if (options.preflight)
    return absl::InvalidArgumentError("--preflight tries one request; give it the flags of one cell in place of -f");
  ASSIGN_OR_RETURN(const std::vector<MatrixCell> cells, ReadMatrix(options.file));
  RequestReader reader(fs::path(options.file).parent_path());
  Planner planner(settings, {}, stop);
  v1::SubmitBatchRequest request;
  request.set_force(options.force);
  ASSIGN_OR_RETURN(const v1::Asker::Priority priority, PriorityIn(options));
  request.set_priority(priority);
  v1::Batch verdicts;
  for (const MatrixCell& cell : cells) {
    const std::string context = absl::StrCat(options.file, cell.title.empty() ? "" : ", cell ", cell.title);
    const absl::StatusOr<v1::Request> read = reader.Read(cell.flags);
    const absl::StatusOr<v1::PlanResponse> plan = read.ok() ? planner.Plan(*read) : read.status();
    RETURN_IF_ERROR(WithContext(plan.status(), context));
    if (stop.cancelled()) return absl::CancelledError("interrupted");
    *verdicts.add_cells() = CellFor(cell.title, *plan);
    v1::SubmitBatchRequest::Cell& asked = *request.add_cells();
    asked.set_title(cell.title);
    *asked.mutable_request() = *read;
  }
  const bool all_refused = absl::c_all_of(verdicts.cells(), [](const auto& cell) { return cell.verdict() == kRefuse; });
  if (options.dry_run || all_refused) std::cout << (options.json ? Json(verdicts) : BatchText(verdicts));
  if (all_refused) return absl::FailedPreconditionError("every cell is refused");
  if (options.dry_run) return absl::OkStatus();
  ASSIGN_OR_RETURN(const FarmAccess farm, OpenLabFarm(settings, stop));
  RETURN_IF_ERROR(reader.UploadFiles(farm.client()));
  ASSIGN_OR_RETURN(const v1::Batch batch, farm.client().SubmitBatch(request));
  PrintSubmittedBatch(options, batch);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Asker::Priority> PriorityIn(const Options& options) {
  v1::Asker::Priority priority = v1::Asker::PRIORITY_UNSPECIFIED;
  if (options.priority.empty() ||
      v1::Asker::Priority_Parse(absl::AsciiStrToUpper(LowerAndTrim(options.priority)), &priority))
    return priority;
  return absl::InvalidArgumentError(Quoted(options.priority) +
                                    " is not a priority; give --priority low, normal or high");
}

absl::StatusOr<v1::SubmitRequest> PrepareSubmission(const Options& options, const FarmAccess& farm) {
  RequestReader reader;
  v1::SubmitRequest request;
  request.set_force(options.force);
  request.set_preflight(options.preflight);
  ASSIGN_OR_RETURN(const v1::Asker::Priority priority, PriorityIn(options));
  request.set_priority(priority);
  ASSIGN_OR_RETURN(*request.mutable_request(), reader.Read(options.spec));
  if (!reader.has_files()) return request;
  // Nothing is sent for a request that cannot work.
  ASSIGN_OR_RETURN(const v1::PlanResponse plan, farm.client().Plan(request.request()));
  RETURN_IF_ERROR(CheckNotRefused(plan));
  RETURN_IF_ERROR(reader.UploadFiles(farm.client()));
  return request;
}

void AnnounceSubmission(const v1::SubmitResponse& response) {
  std::cerr << "job " << response.job().id() << ": " << JobTitle(response.job());
  if (response.outcome() == v1::SubmitResponse::JOINED) std::cerr << " (already under way)";
  if (response.outcome() == v1::SubmitResponse::ALREADY_BUILT) {
    std::cerr << " (already in the store, so nothing is built)\n";
    return;
  }
  if (response.outcome() == v1::SubmitResponse::COVERED) {
    std::cerr << " (in the store, with those capabilities and more; --force builds one with just those)\n";
    return;
  }
  if (response.job().has_kept_wheel()) std::cerr << " (its wheel is made, and has only to be checked)";
  std::cerr << '\n';
  if (const v1::Wheel& slower = response.meanwhile(); response.has_meanwhile()) {
    std::cerr << PrintableLine(
                     absl::StrCat("meanwhile, this slower wheel runs there too",
                                  slower.caveats().empty() ? "" : " (" + FormatCaveats(slower) + ")", ": ",
                                  slower.pip_command().empty() ? "wheelfarm get " + slower.id() : slower.pip_command()))
              << '\n';
  }
  for (const v1::Finding& warning : response.warnings())
    std::cerr << "warning: " << PrintableLine(warning.message()) << '\n';
}

absl::Status RunSubmit(const Options& options, const UserSettings& settings, const CancellationToken& stop) {
  if (!options.file.empty()) return SubmitMatrix(options, settings, stop);
  if (options.dry_run) return RunPlan(options, settings, stop);
  ASSIGN_OR_RETURN(const FarmAccess farm, OpenLabFarm(settings, stop));
  return SubmitOne(options, farm);
}

}  // namespace wheelfarm
