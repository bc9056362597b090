#include "coordinator/submit/submitter.h"

#include <absl/algorithm/container.h>
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/checks/report.h"
#include "common/inspect/inspect.h"
#include "common/resolver/resolve.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/db/batch_records.h"
#include "coordinator/db/build_records.h"
#include "coordinator/db/labels.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/scheduler/policy/wheel_reuse.h"
#include "coordinator/submit/request_resolver.h"

namespace wheelfarm {

absl::StatusOr<Submission> Submitter::Prepare(JobTemplate job_template, bool force) const {
  ASSIGN_OR_RETURN(job_template.variant,
                   ChooseLabel(database_, job_template.spec_id, job_template.spec, job_template.variant));
  if (force) return Submission{std::move(job_template), force};
  ASSIGN_OR_RETURN(std::optional<UnverifiedWheel> unverified_wheel, FindUnverifiedWheel(job_template));
  return Submission{std::move(job_template), force, std::move(unverified_wheel)};
}

absl::StatusOr<v1::SubmitResponse> Submitter::Submit(const Caller& caller, const v1::SubmitRequest& request) const {
  RequestResolver resolver(planner_, source_policy_, database_, blobs_, caller);
  v1::Request complete = request.request();
  ASSIGN_OR_RETURN(const v1::PlanResponse plan, resolver.Plan(complete));
  ASSIGN_OR_RETURN(JobTemplate job_template, resolver.MakeJobTemplate(complete, plan));
  job_template.preflight = request.preflight();
  job_template.needs.set_commit(IsCommitId(request.commit()) ? request.commit() : "");
  ASSIGN_OR_RETURN(v1::SubmitResponse response,
                   Enqueue(caller, request.priority(), Prepare(std::move(job_template), request.force())));
  *response.mutable_warnings() = plan.warnings();
  if (plan.has_official()) *response.mutable_official() = plan.official();
  return response;
}

absl::StatusOr<v1::SubmitResponse> Submitter::Import(const Caller& caller, const v1::ImportRequest& request) const {
  RETURN_IF_ERROR(source_policy_.CheckMaySendCode(caller));
  v1::Request choices;
  choices.set_toolchain(request.toolchain());
  choices.set_isa(request.isa());
  *choices.mutable_native_isa() = request.native_isa();
  ASSIGN_OR_RETURN(const ParsedRequest parsed, ParseRequest(choices, planner_.catalog()));
  ASSIGN_OR_RETURN(const fs::path path, UseUpload(database_, blobs_, caller, request.sha256()));
  ASSIGN_OR_RETURN(const WheelFile wheel, WheelFile::Open(path));
  RETURN_IF_ERROR(CheckImportable(wheel.info, planner_.catalog()));
  ASSIGN_OR_RETURN(const v1::Inspection found, Inspect(caller, path));
  ASSIGN_OR_RETURN(JobTemplate job_template, JobTemplate::ForImport(wheel.info, found.requirements(), request.sha256(),
                                                                    parsed, planner_.catalog()));
  return Enqueue(caller, v1::Asker::PRIORITY_UNSPECIFIED, Prepare(std::move(job_template), /*force=*/false));
}

v1::Asker::Priority PriorityForRetry(const v1::Job& job, const Caller& caller) {
  const auto own = absl::c_find_if(job.askers(), [&](const v1::Asker& asker) { return asker.user() == caller.name; });
  if (own != job.askers().end()) return own->priority();
  return job.askers().empty() ? v1::Asker::PRIORITY_UNSPECIFIED : job.askers(0).priority();
}

absl::StatusOr<v1::SubmitResponse> Submitter::Retry(const Caller& caller, const v1::RetryJobRequest& request) const {
  ASSIGN_OR_RETURN(const v1::Job job, ReadJob(database_, request.job_id()));
  RETURN_IF_ERROR(CheckMayReadCode(database_, caller, job));  // Asking for it would give the right to read it.
  if (KindOf(job) == JobKind::kGpuCheck) {
    ASSIGN_OR_RETURN(const v1::Wheel wheel, FindWheel(database_, job.gpu_check_of()));
    ASSIGN_OR_RETURN(const v1::Job built, ReadJob(database_, wheel.job_id()));
    return scheduler_.StartGpuCheck(built, caller);
  }
  RETURN_IF_ERROR(source_policy_.CheckMayBuild(caller, job.spec()));
  JobTemplate job_template{job.spec(),  job.spec_id(), job.variant(),
                           job.needs(), std::nullopt,  KindOf(job) == JobKind::kPreflight};
  if (job.has_request()) job_template.SetRequest(job.request(), planner_.catalog());
  job_template.needs.set_commit(IsCommitId(request.commit()) ? request.commit() : "");
  ASSIGN_OR_RETURN(const WheelName next, NextWheelName(database_, job.spec_id(), job.variant()));
  const v1::Asker::Priority priority =
      request.priority() == v1::Asker::PRIORITY_UNSPECIFIED ? PriorityForRetry(job, caller) : request.priority();
  // The job's own wheel is verified even if an older one would answer the request.
  if (const std::optional<UnverifiedWheel> own = UnverifiedWheelOf(job); own && own->name == next && !request.force())
    return Enqueue(caller, priority, Submission{job_template, /*force=*/true, own});
  for (const std::string& sha256 : StoredInputs(job.spec())) {
    if (blobs_.Touch(sha256).ok()) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("the files that job ", job.id(), " started from are no longer kept; ",
                     KindOf(job) == JobKind::kImport ? "import the wheel again"
                                                     : "submit its request, which 'wheelfarm status' shows"));
  }
  return Enqueue(caller, priority, Prepare(std::move(job_template), request.force() || job.forced()));
}

absl::StatusOr<v1::Batch> Submitter::SubmitBatch(const Caller& caller, const v1::SubmitBatchRequest& request) const {
  if (request.cells().empty()) return absl::InvalidArgumentError("the batch is empty; give it a cell");
  if (request.cells_size() > kMaxCells) {
    return absl::FailedPreconditionError(
        absl::StrCat("the batch is over the limit of ", kMaxCells, " cells; split it"));
  }
  RequestResolver resolver(planner_, source_policy_, database_, blobs_, caller);
  v1::Batch batch;
  batch.set_user(caller.name);
  SubmitCall call{caller, request.priority()};
  std::map<std::string, std::size_t> index_by_spec;
  std::vector<std::pair<v1::Batch::Cell*, std::size_t>> indices;
  for (const v1::SubmitBatchRequest::Cell& asked : request.cells()) {
    v1::Request complete = asked.request();
    const absl::StatusOr<v1::PlanResponse> plan = resolver.Plan(complete);
    RETURN_IF_ERROR(WithContext(plan.status(), absl::StrCat("cell ", batch.cells_size() + 1)));
    v1::Batch::Cell& cell = *batch.add_cells() = MakeBatchCell(asked.title(), *plan);
    if (plan->verdict() == kRefuse) continue;
    ASSIGN_OR_RETURN(JobTemplate job_template, resolver.MakeJobTemplate(complete, *plan));
    const auto [index, is_new] = index_by_spec.try_emplace(job_template.spec_id, call.submissions.size());
    indices.emplace_back(&cell, index->second);
    if (!is_new) continue;
    ASSIGN_OR_RETURN(call.submissions.emplace_back(), Prepare(std::move(job_template), request.force()));
  }
  if (indices.empty())
    return absl::FailedPreconditionError("every cell is refused; the first because " + batch.cells(0).reasons());
  call.store_with_jobs = [&](Sqlite& sqlite, const std::vector<int64_t>& job_ids) {
    for (const auto& [cell, index] : indices) cell->set_job_id(job_ids[index]);
    ASSIGN_OR_RETURN(const int64_t id, InsertBatch(sqlite, batch, absl::Now()));
    batch.set_id(id);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(caller.check_connected());
  ASSIGN_OR_RETURN(const std::vector<v1::SubmitResponse> responses, scheduler_.Submit(call));
  RecordReuse(database_, caller.name, responses, absl::Now());
  return ReadBatch(database_, batch.id());
}

absl::StatusOr<v1::Batch> Submitter::ReadOwnBatch(const Caller& caller, int64_t id, const char* action) const {
  ASSIGN_OR_RETURN(v1::Batch batch, ReadBatch(database_, id));
  if (batch.user() == caller.name || caller.is_administrator()) return batch;
  return absl::PermissionDeniedError(
      absl::StrCat("batch-", id, " is ", batch.user(), "'s; they, or an administrator, can ", action, " it"));
}

absl::StatusOr<v1::Batch> Submitter::RetryBatch(const Caller& caller, int64_t id) const {
  ASSIGN_OR_RETURN(const v1::Batch batch, ReadOwnBatch(caller, id, "retry"));
  std::set<int64_t> job_ids;
  for (const v1::Batch::Cell& cell : batch.cells()) {
    if (cell.state() == v1::Job::FAILED || cell.state() == v1::Job::CANCELLED) job_ids.insert(cell.job_id());
  }
  for (const int64_t job_id : job_ids) {
    v1::RetryJobRequest request;
    request.set_job_id(job_id);
    ASSIGN_OR_RETURN(const v1::SubmitResponse retried, Retry(caller, request));
    RETURN_IF_ERROR(
        database_.Write([&](Sqlite& sqlite) { return ReplaceJobOfCells(sqlite, id, job_id, retried.job().id()); }));
  }
  return ReadBatch(database_, id);
}

absl::StatusOr<v1::Batch> Submitter::CancelBatch(const Caller& caller, int64_t id) const {
  ASSIGN_OR_RETURN(const v1::Batch batch, ReadOwnBatch(caller, id, "cancel"));
  std::vector<int64_t> job_ids;
  for (const v1::Batch::Cell& cell : batch.cells()) job_ids.push_back(cell.job_id());
  // An administrator who has retried the batch is the asker of its new jobs.
  for (const std::string& user : std::set{batch.user(), caller.name})
    RETURN_IF_ERROR(scheduler_.Withdraw(job_ids, user, {caller, "cancel", absl::StrCat("batch-", id)}));
  return ReadBatch(database_, id);
}

std::optional<UnverifiedWheel> Submitter::UnverifiedWheelOf(const v1::Job& job) const {
  const v1::KeptWheel& kept = job.kept_wheel();
  const bool is_there = blobs_.Touch(kept.file().sha256()).ok() && blobs_.Touch(kept.provenance_sha256()).ok();
  return is_there ? std::optional(UnverifiedWheel{kept, {job.variant(), job.build_number()}}) : std::nullopt;
}

// A wheel that failed a check is not reused unasked, since the cause, such as its toolchain, may have been fixed since.
absl::StatusOr<std::optional<UnverifiedWheel>> Submitter::FindUnverifiedWheel(const JobTemplate& job_template) const {
  ASSIGN_OR_RETURN(const std::optional<v1::Job> last, LastJobWithKeptWheel(database_, job_template.spec_id));
  const auto has_failed = [](const v1::Attempt& attempt) { return FailedCheck(attempt.report()) != nullptr; };
  if (!last || job_template.preflight || absl::c_any_of(last->attempts(), has_failed)) return std::nullopt;
  return UnverifiedWheelOf(*last);
}

absl::Status Submitter::OfferFallbackWheel(const v1::Spec& spec, v1::SubmitResponse& response) const {
  ASSIGN_OR_RETURN(std::vector<v1::Wheel> family, WheelsOfFamily(database_, FamilyId(spec)));
  for (v1::Wheel& wheel : family) wheels_.AddDerivedFields(wheel);
  std::erase_if(family, [&](const v1::Wheel& wheel) { return wheel.spec_id() == response.job().spec_id(); });
  if (const v1::Wheel* fallback = FindFallbackWheel(spec, family)) *response.mutable_meanwhile() = *fallback;
  return absl::OkStatus();
}

absl::StatusOr<v1::SubmitResponse> Submitter::Enqueue(const Caller& caller, v1::Asker::Priority priority,
                                                      absl::StatusOr<Submission> submission) const {
  RETURN_IF_ERROR(submission.status());
  RETURN_IF_ERROR(caller.check_connected());
  SubmitCall call{caller, priority};
  const v1::Spec& spec = call.submissions.emplace_back(*std::move(submission)).job_template.spec;
  ASSIGN_OR_RETURN(std::vector<v1::SubmitResponse> responses, scheduler_.Submit(call));
  RecordReuse(database_, caller.name, responses, absl::Now());
  v1::SubmitResponse& response = responses.front();
  wheels_.AddDerivedFields(*response.mutable_job());
  Redact(database_, caller, *response.mutable_job()).IgnoreError();  // The job has the caller's own files.
  // The job is queued, and must be acknowledged with or without an offer.
  if (!response.job().has_end_time()) OfferFallbackWheel(spec, response).IgnoreError();
  return std::move(response);
}

absl::StatusOr<v1::Inspection> Submitter::Inspect(const Caller& caller, const fs::path& wheel) const {
  while (!inspections_.try_acquire_for(std::chrono::milliseconds(200))) RETURN_IF_ERROR(caller.check_connected());
  const absl::Cleanup release = [&] { inspections_.release(); };
  return InspectWheel(wheel, planner_.catalog(), blobs_.scratch(), stop_);
}

}  // namespace wheelfarm
