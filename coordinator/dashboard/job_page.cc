// The page of one job, and cancelling, retrying or sharing it.
#include <absl/strings/str_cat.h>

#include <cmath>

#include "common/base/text.h"
#include "common/format/format.h"
#include "common/format/format_profile.h"
#include "common/request/request_flags.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "coordinator/api/queries.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/http/fields.h"
#include "coordinator/submit/submitter.h"

namespace wheelfarm {
namespace {

Views Steps(const v1::Attempt& attempt, double attempt_ms) {
  const auto& steps = attempt.progress().steps();
  Views views;
  for (int index = 0; index < steps.size(); ++index) {
    const bool is_last = index + 1 == steps.size();
    const double start_ms = std::clamp(static_cast<double>(steps[index].start_ms()), 0.0, attempt_ms);
    const double end_ms =
        is_last ? attempt_ms : std::clamp(static_cast<double>(steps[index + 1].start_ms()), start_ms, attempt_ms);
    const bool is_open = is_last && attempt.state() != v1::Attempt::SUCCEEDED;
    views.push_back({{"name", steps[index].name()},
                     {"log_offset", steps[index].log_offset()},
                     {"x", Percent(std::min(start_ms, 0.99 * attempt_ms), attempt_ms)},
                     {"width", Percent(std::max(end_ms - start_ms, 0.01 * attempt_ms), attempt_ms)},
                     {"length", FormatShortDuration(std::llround((end_ms - start_ms) / 1000))},
                     {"step_state", is_open ? FormatEnumName(v1::Attempt::State_Name(attempt.state())) : "done"}});
  }
  return views;
}

Views ProfileViews(const v1::Attempt& attempt) {
  Views views;
  for (const ProfileTopic& topic : FormatBuildProfile(attempt))
    views.push_back({{"name", Capitalize(topic.name)}, {"lines", Texts(topic.lines)}});
  return views;
}

Views Attempts(const v1::Job& job) {
  Views views;
  absl::Time free_since = FromTimestamp(job.create_time());
  for (const v1::Attempt& attempt : job.attempts()) {
    const absl::Time start = FromTimestamp(attempt.start_time());
    const absl::Time end = std::max(start, attempt.has_end_time() ? FromTimestamp(attempt.end_time()) : absl::Now());
    views.push_back({{"number", attempt.number()},
                     {"state", FormatEnumName(v1::Attempt::State_Name(attempt.state()))},
                     {"worker", attempt.worker_name()},
                     {"toolchain", attempt.toolchain()},
                     {"time", ExactTime(attempt.start_time())},
                     {"waited", FormatShortDuration(absl::ToInt64Seconds(start - std::exchange(free_since, end)))},
                     {"took", FormatShortDuration(absl::ToInt64Seconds(end - start))},
                     {"cache", FormatCacheHits(attempt.progress())},
                     {"has_profile", attempt.has_profile()},
                     {"profile", ProfileViews(attempt)},
                     {"failure", Capitalize(attempt.failure())},
                     {"steps", Steps(attempt, absl::ToDoubleMilliseconds(end - start))}});
  }
  return views;
}

Views DiagnosisViews(const v1::Job& job) {
  if (job.state() != v1::Job::FAILED) return {};
  const v1::Diagnosis& diagnosis = job.diagnosis();
  Views lines;
  for (const v1::Diagnosis::Line& line : diagnosis.lines())
    lines.push_back({{"number", line.number()}, {"text", line.text()}});
  return {View{{"cause", diagnosis.cause()},
               {"headline", Capitalize(job.has_diagnosis() ? diagnosis.summary() : job.failure())},
               {"fix", WithFormLabels(diagnosis.fix())},
               {"has_lines", !lines.empty()},
               {"lines", lines}}};
}

Views Facts(const v1::Job& job) {
  Views facts = SpecFacts(job.spec());
  for (const v1::Patch& patch : job.request().patch()) AddFact(facts, "Patch", patch.name());
  for (const v1::Patch& patch : job.request().toolchain_patch()) AddFact(facts, "Toolchain patch", patch.name());
  AddFact(facts, "Label", job.variant());
  AddFact(facts, "Asked as", RequestFlags(job.request()));
  AddFact(facts, "Cancelled by", job.cancelled_by());
  AddFact(facts, "Submitted", ExactTime(job.create_time()));
  return facts;
}

void AddOutcome(const v1::Job& job, const Catalog& catalog, View& view) {
  const v1::Report* report = job.has_wheel() ? &job.wheel().report() : nullptr;
  if (report == nullptr && !job.attempts().empty()) report = &job.attempts().rbegin()->report();
  view["checks"] = report == nullptr ? Views() : CheckRows(*report);
  view["has_checks"] = !view["checks"].list.empty();
  view["wheel"] = job.has_wheel() ? Views{WheelCard(job.wheel(), catalog)} : Views();
  view["diagnosis"] = DiagnosisViews(job);
}

void AddActions(const v1::Job& job, const Caller& caller, View& view) {
  bool wants_it = false;
  bool others_do = false;
  for (const v1::Asker& asker : job.askers()) {
    if (!asker.withdrawn()) (asker.user() == caller.name ? wants_it : others_do) = true;
  }
  const bool is_active = !job.has_end_time();
  view["is_active"] = is_active;
  view["cancel_label"] = !is_active || !wants_it ? "" : others_do ? "Withdraw" : "Cancel";
  view["may_cancel_for_all"] = is_active && caller.is_administrator() && (others_do || !wants_it);
  view["may_retry"] = !job.redacted() && (job.state() == v1::Job::FAILED || job.state() == v1::Job::CANCELLED);
  if (!job.has_request()) return;
  v1::SubmitRequest submission;
  *submission.mutable_request() = job.request();
  submission.set_preflight(KindOf(job) == JobKind::kPreflight);
  submission.set_force(job.forced());
  submission.set_priority(PriorityForRetry(job, caller));
  view["edit_query"] = QueryOf(FieldsOf(submission));
}

absl::Status AddSharing(Database& database, const WebCall& call, const v1::Job& job, View& view) {
  if (!HasUploadedCode(job.spec())) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool has_asked, HasAskedFor(database, call.caller, job.spec_id()));
  view.insert({{"is_private", job.is_private()}, {"redacted", job.redacted()}, {"may_share", has_asked}});
  return absl::OkStatus();
}

// Says what became of the submission that led to this page.
void AddSubmitOutcome(const WheelRepository& wheels, const Catalog& catalog, const WebCall& call, const v1::Job& job,
                      View& view) {
  const std::string outcome = FieldValue(call.fields, "outcome");
  view["answer"] =
      outcome == "ALREADY_BUILT" ? "This wheel was already in the store, so nothing was built."
      : outcome == "COVERED"
          ? "This wheel was already in the store. It has the GPUs that you asked for and more, so nothing was built."
      : outcome == "JOINED" ? "This job was already under way, and you now share it."
                            : "";
  const std::string fallback = FieldValue(call.fields, "meanwhile");
  if (fallback.empty() || job.has_end_time()) return;
  if (const absl::StatusOr<v1::Wheel> wheel = wheels.Get(fallback); wheel.ok())
    view["meanwhile"] = Views{WheelCard(*wheel, catalog)};
}

}  // namespace

absl::StatusOr<HttpResponse> JobPages::Show(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  ASSIGN_OR_RETURN(const v1::Job job, jobs.Get(call.caller, id));
  View view = JobRow(job, catalog);
  view.insert(
      {{"is_live", true}, {"attempts", Attempts(job)}, {"attempt_count", job.attempts_size()}, {"facts", Facts(job)}});
  AddOutcome(job, catalog, view);
  AddActions(job, call.caller, view);
  AddSubmitOutcome(wheels, catalog, call, job, view);
  RETURN_IF_ERROR(AddSharing(database, call, job, view));
  const std::string title = absl::StrCat("Job ", id, ": ", view["state"].text);
  return frame.Show(call, "job", title, std::move(view));
}

absl::StatusOr<HttpResponse> JobPages::Cancel(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  RETURN_IF_ERROR(scheduler.Cancel(id, call.caller, !FieldValue(call.fields, "for_everyone").empty()));
  return GoTo(call, absl::StrCat("jobs/", id));
}

absl::StatusOr<HttpResponse> JobPages::Retry(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  v1::RetryJobRequest request;
  request.set_job_id(id);
  ASSIGN_OR_RETURN(const v1::SubmitResponse response, submitter.Retry(call.caller, request));
  return GoTo(call, JobLink(response));
}

absl::StatusOr<HttpResponse> JobPages::ChangeSharing(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  ASSIGN_OR_RETURN(const v1::Job job, scheduler.reader().GetJob(id));
  RETURN_IF_ERROR(Share(database, call.caller, job, FieldValue(call.fields, "undo").empty()));
  return GoTo(call, absl::StrCat("jobs/", id));
}

}  // namespace wheelfarm
