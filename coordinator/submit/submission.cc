#include "coordinator/submit/submission.h"

#include <absl/algorithm/container.h>
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/checks/report.h"
#include "common/inspect/inspect.h"
#include "common/spec/identity.h"
#include "coordinator/artifacts/wheels.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/db/build_records.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/scheduler/wheel_reuse.h"
#include "coordinator/submit/request_resolver.h"

namespace wheelfarm {
namespace {

std::optional<UnverifiedWheel> LeftoverOf(const Services& farm, const v1::Job& job) {
  const v1::KeptWheel& kept = job.kept_wheel();
  const bool is_there = farm.blobs.Touch(kept.file().sha256()).ok() && farm.blobs.Touch(kept.provenance_sha256()).ok();
  return is_there ? std::optional(UnverifiedWheel{kept, {job.variant(), job.build_number()}}) : std::nullopt;
}

// A wheel that failed a check may have a cause that was mended since, such as its toolchain, so it is not taken up
// unasked.
absl::StatusOr<std::optional<UnverifiedWheel>> FindUnchecked(const Services& farm, const JobTemplate& job_template) {
  ASSIGN_OR_RETURN(const std::optional<v1::Job> last, LastJobThatLeftAWheel(farm.database, job_template.spec_id));
  const auto has_failed = [](const v1::Attempt& attempt) { return FailedCheck(attempt.report()) != nullptr; };
  if (!last || job_template.preflight || absl::c_any_of(last->attempts(), has_failed)) return std::nullopt;
  return LeftoverOf(farm, *last);
}

absl::Status OfferSlower(const Services& farm, const v1::Spec& spec, v1::SubmitResponse& response) {
  ASSIGN_OR_RETURN(std::vector<v1::Wheel> family, WheelsOfFamily(farm.database, FamilyId(spec)));
  for (v1::Wheel& wheel : family) AddDerivedFields(farm, wheel);
  std::erase_if(family, [&](const v1::Wheel& wheel) { return wheel.spec_id() == response.job().spec_id(); });
  if (const v1::Wheel* slower = FindFallbackWheel(spec, family)) *response.mutable_meanwhile() = *slower;
  return absl::OkStatus();
}

absl::StatusOr<v1::SubmitResponse> Submit(const Services& farm, const Caller& caller, v1::Asker::Priority priority,
                                          absl::StatusOr<Submission> submission) {
  RETURN_IF_ERROR(submission.status());
  RETURN_IF_ERROR(caller.check_connected());
  SubmitCall call{caller, priority};
  const v1::Spec& spec = call.submissions.emplace_back(*std::move(submission)).job_template.spec;
  ASSIGN_OR_RETURN(std::vector<v1::SubmitResponse> answers, farm.scheduler.Submit(call));
  RecordReuse(farm.database, caller.name, answers, absl::Now());
  v1::SubmitResponse& response = answers.front();
  AddDerivedFields(farm, *response.mutable_job());
  Redact(farm.database, caller, *response.mutable_job()).IgnoreError();  // It has the caller's own files.
  // The job is queued, and must be acknowledged with or without an offer.
  if (!response.job().has_end_time()) OfferSlower(farm, spec, response).IgnoreError();
  return std::move(response);
}

absl::StatusOr<v1::Inspection> InspectInTurn(const Services& farm, const Caller& caller, const fs::path& wheel) {
  while (!farm.inspections.try_acquire_for(std::chrono::milliseconds(200))) RETURN_IF_ERROR(caller.check_connected());
  const absl::Cleanup release = [&] { farm.inspections.release(); };
  return InspectWheel(wheel, farm.catalog, farm.blobs.scratch(), farm.stop);
}

}  // namespace

absl::StatusOr<Submission> Prepare(const Services& farm, JobTemplate job_template, bool force) {
  ASSIGN_OR_RETURN(job_template.variant,
                   UnusedLabel(farm.database, job_template.spec_id, job_template.spec, job_template.variant));
  if (force) return Submission{std::move(job_template), force};
  ASSIGN_OR_RETURN(std::optional<UnverifiedWheel> unverified_wheel, FindUnchecked(farm, job_template));
  return Submission{std::move(job_template), force, std::move(unverified_wheel)};
}

absl::StatusOr<v1::SubmitResponse> SubmitRequest(const Services& farm, const Caller& caller,
                                                 const v1::SubmitRequest& request) {
  RequestResolver resolver(farm, caller);
  ASSIGN_OR_RETURN(const v1::PlanResponse plan, resolver.ResolveRequest(request.request()));
  ASSIGN_OR_RETURN(JobTemplate job_template, resolver.OrderFor(request.request(), plan));
  job_template.preflight = request.preflight();
  job_template.needs.set_commit(IsCommitId(request.commit()) ? request.commit() : "");
  ASSIGN_OR_RETURN(v1::SubmitResponse response,
                   Submit(farm, caller, request.priority(), Prepare(farm, std::move(job_template), request.force())));
  *response.mutable_warnings() = plan.warnings();
  return response;
}

absl::StatusOr<v1::SubmitResponse> SubmitImport(const Services& farm, const Caller& caller,
                                                const v1::ImportRequest& request) {
  RETURN_IF_ERROR(farm.config.source_policy.CheckMaySendCode(caller));
  v1::Request choices;
  choices.set_toolchain(request.toolchain());
  choices.set_isa(request.isa());
  *choices.mutable_native_isa() = request.native_isa();
  ASSIGN_OR_RETURN(const ParsedRequest parsed, ParseRequest(choices, farm.catalog));
  ASSIGN_OR_RETURN(const fs::path path, TakeUpload(farm, caller, request.sha256()));
  ASSIGN_OR_RETURN(const WheelFile wheel, WheelFile::Open(path));
  RETURN_IF_ERROR(CheckImportable(wheel.info, farm.catalog));
  ASSIGN_OR_RETURN(const v1::Inspection found, InspectInTurn(farm, caller, path));
  ASSIGN_OR_RETURN(JobTemplate job_template,
                   JobTemplate::ForImport(wheel.info, found.requirements(), request.sha256(), parsed, farm.catalog));
  return Submit(farm, caller, v1::Asker::PRIORITY_UNSPECIFIED, Prepare(farm, std::move(job_template), /*force=*/false));
}

v1::Asker::Priority PriorityToKeep(const v1::Job& job, const Caller& caller) {
  const auto own = absl::c_find_if(job.askers(), [&](const v1::Asker& asker) { return asker.user() == caller.name; });
  if (own != job.askers().end()) return own->priority();
  return job.askers().empty() ? v1::Asker::PRIORITY_UNSPECIFIED : job.askers(0).priority();
}

absl::StatusOr<v1::SubmitResponse> SubmitAgain(const Services& farm, const Caller& caller,
                                               const v1::RetryJobRequest& request) {
  ASSIGN_OR_RETURN(const v1::Job job, ReadJob(farm.database, request.job_id()));
  RETURN_IF_ERROR(CheckMayReadCode(farm.database, caller, job));  // Asking for it would give the right to read it.
  if (!job.gpu_check_of().empty()) {
    ASSIGN_OR_RETURN(const v1::Wheel wheel, FindWheel(farm.database, job.gpu_check_of()));
    ASSIGN_OR_RETURN(const v1::Job built, ReadJob(farm.database, wheel.job_id()));
    return farm.scheduler.StartGpuCheck(built, caller);
  }
  RETURN_IF_ERROR(farm.config.source_policy.CheckMayBuild(caller, job.spec()));
  JobTemplate job_template{job.spec(), job.spec_id(), job.variant(), job.needs(), std::nullopt, job.preflight()};
  if (job.has_request()) job_template.SetRequest(job.request(), farm.catalog);
  job_template.needs.set_commit(IsCommitId(request.commit()) ? request.commit() : "");
  ASSIGN_OR_RETURN(const WheelName next, NextWheelName(farm.database, job.spec_id(), job.variant()));
  const v1::Asker::Priority priority =
      request.priority() == v1::Asker::PRIORITY_UNSPECIFIED ? PriorityToKeep(job, caller) : request.priority();
  // Its own wheel is checked even if an older one would answer the request.
  if (const std::optional<UnverifiedWheel> own = LeftoverOf(farm, job); own && own->name == next && !request.force())
    return Submit(farm, caller, priority, Submission{job_template, /*force=*/true, own});
  for (const std::string& sha256 : StoredInputs(job.spec())) {
    if (farm.blobs.Touch(sha256).ok()) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "the files that job ", job.id(), " started from are no longer kept; ",
        IsImport(job.spec()) ? "import the wheel again" : "submit its request, which 'wheelfarm status' shows"));
  }
  return Submit(farm, caller, priority, Prepare(farm, std::move(job_template), request.force() || job.forced()));
}

}  // namespace wheelfarm
