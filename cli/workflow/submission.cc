#include "cli/workflow/submission.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/output/format_farm.h"
#include "cli/output/format_plan.h"
#include "cli/output/progress_display.h"
#include "cli/request/request_reader.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format_wheelhouse.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {

absl::StatusOr<v1::Asker::Priority> ParsePriorityFlag(const std::string& text) {
  v1::Asker::Priority priority = v1::Asker::PRIORITY_UNSPECIFIED;
  if (text.empty() || v1::Asker::Priority_Parse(absl::AsciiStrToUpper(LowerAndTrim(text)), &priority)) return priority;
  return absl::InvalidArgumentError(Quoted(text) + " is not a priority; give --priority low, normal or high");
}

absl::Status PrintPlan(const RequestArgs& args, Planner planner, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const v1::Request request, RequestReader().WithoutNotes().Read(args));
  ASSIGN_OR_RETURN(const v1::PlanResponse plan, planner.Plan(request));
  printer.Print(plan, FormatPlan(plan));
  return plan.verdict() == kRefuse ? absl::FailedPreconditionError("the request is refused") : absl::OkStatus();
}

absl::StatusOr<v1::SubmitRequest> PrepareSubmission(const SubmitOptions& options, const FarmSession& farm) {
  RequestReader reader;
  v1::SubmitRequest request;
  request.set_force(options.force);
  request.set_preflight(options.preflight);
  ASSIGN_OR_RETURN(const v1::Asker::Priority priority, ParsePriorityFlag(options.priority));
  request.set_priority(priority);
  ASSIGN_OR_RETURN(*request.mutable_request(), reader.Read(options.request));
  if (farm.is_private()) {
    RETURN_IF_ERROR(FetchNamedMachines(farm.client(), *request.mutable_request()));
    *request.mutable_request() = WithOwnPython(request.request());
    // The plan for another machine depends on the worker's CPU.
    if (!request.request().machines().empty()) RETURN_IF_ERROR(farm.EnsureWorker());
  }
  if (!reader.has_files()) return request;
  // Planning first avoids an upload for a request that would be refused.
  ASSIGN_OR_RETURN(const v1::PlanResponse plan, farm.client().Plan(request.request()));
  RETURN_IF_ERROR(CheckNotRefused(plan));
  RETURN_IF_ERROR(reader.UploadFiles(farm.client()));
  return request;
}

absl::StatusOr<v1::Job> SubmitAndFollow(const FarmSession& farm, const SubmitFunction& submit) {
  ASSIGN_OR_RETURN(v1::SubmitResponse response, farm.Submit(submit));
  if (response.has_meanwhile()) farm.AdaptInstallLine(*response.mutable_meanwhile());
  if (response.job().has_end_time()) {
    std::cerr << FormatSubmission(response);
    return response.job();
  }
  // The private farm's worker has only now joined, so the job is read again to learn whether that worker can run it.
  const int64_t id = response.job().id();
  ASSIGN_OR_RETURN(const v1::Job queued, farm.client().GetJob(id));
  RETURN_IF_ERROR(farm.CheckCanRun(queued));
  std::cerr << FormatSubmission(response);
  return FollowJob(farm, id);
}

absl::StatusOr<v1::Job> FollowJob(const FarmSession& farm, int64_t id) {
  ProgressDisplay display;
  absl::StatusOr<v1::Job> ended = farm.AwaitJob(id, [&](const v1::Job& job) { display.Show(job); });
  if (!absl::IsCancelled(ended.status()) || farm.is_private()) return ended;
  return absl::CancelledError(
      absl::StrCat("interrupted; job ", id, " goes on, and 'wheelfarm cancel ", id, "' stops it"));
}

absl::StatusOr<v1::Batch> FollowBatch(const FarmSession& farm, int64_t id) {
  // This call fails at once if there is no coordinator, where the later ones would wait for one.
  absl::StatusOr<v1::Batch> batch = farm.client().GetBatch(id);
  RETURN_IF_ERROR(batch.status());
  for (std::string shown; batch->state() == v1::Job::WAITING || batch->state() == v1::Job::RUNNING;) {
    const std::string summary = FormatBatchSummary(*batch);
    if (std::exchange(shown, summary) != summary) std::cerr << summary << '\n';
    if (farm.stop().Wait(absl::Seconds(1)))
      return absl::CancelledError(absl::StrCat("interrupted; batch-", id, " goes on"));
    RETURN_IF_ERROR(farm.RetryThroughOutages([&] { return (batch = farm.client().GetBatch(id)).status(); }));
  }
  return batch;
}

}  // namespace wheelfarm
