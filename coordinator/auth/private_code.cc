#include "coordinator/auth/private_code.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "common/base/status.h"
#include "common/spec/identity.h"
#include "coordinator/db/access_records.h"
#include "coordinator/db/audit_records.h"

namespace wheelfarm {
namespace {

absl::StatusOr<bool> IsPrivate(Database& database, const v1::Job& job) {
  if (!HasUploadedCode(job.spec())) return false;
  ASSIGN_OR_RETURN(const bool is_shared, IsSpecShared(database, job.spec_id()));
  return !is_shared;
}

absl::Status CheckHasAsked(Database& database, const Caller& caller, const std::string& spec_id, int64_t job_id) {
  ASSIGN_OR_RETURN(const bool has_asked, HasAskedFor(database, caller, spec_id));
  if (has_asked) return absl::OkStatus();
  const std::string why =
      absl::StrCat("job ", job_id, " has a user's own code, which only those who asked for it can read");
  if (caller.name.empty()) return absl::UnauthenticatedError(why + "; set WHEELFARM_TOKEN to yours");
  return absl::PermissionDeniedError(absl::StrCat(why, "; they can run 'wheelfarm share ", job_id, "'"));
}

void KeepOnlyCause(v1::Diagnosis& diagnosis) {
  diagnosis.clear_lines();
  diagnosis.clear_fix();
  diagnosis.set_summary("The job failed. Only those who asked for it can read why.");
}

}  // namespace

absl::StatusOr<bool> HasAskedFor(Database& database, const Caller& caller, const std::string& spec_id) {
  if (caller.is_administrator() || caller.name.empty()) return caller.is_administrator();
  return UserAskedForSpec(database, caller.name, spec_id);
}

absl::Status CheckMayReadCode(Database& database, const Caller& caller, const v1::Job& job) {
  ASSIGN_OR_RETURN(const bool is_private, IsPrivate(database, job));
  return is_private ? CheckHasAsked(database, caller, job.spec_id(), job.id()) : absl::OkStatus();
}

absl::Status CheckMayReadCode(Database& database, const Caller& caller, const v1::Wheel& wheel) {
  return wheel.is_private() ? CheckHasAsked(database, caller, wheel.spec_id(), wheel.job_id()) : absl::OkStatus();
}

absl::Status Redact(Database& database, const Caller& caller, v1::Job& job) {
  ASSIGN_OR_RETURN(const bool is_private, IsPrivate(database, job));
  job.set_is_private(is_private);
  ASSIGN_OR_RETURN(const bool may_read, is_private ? HasAskedFor(database, caller, job.spec_id()) : true);
  if (may_read) return absl::OkStatus();
  job.set_redacted(true);
  job.clear_request();
  if (!job.failure().empty()) job.set_failure(job.diagnosis().cause());
  if (job.has_diagnosis()) KeepOnlyCause(*job.mutable_diagnosis());
  for (v1::Attempt& attempt : *job.mutable_attempts()) {
    attempt.clear_failure();
    attempt.clear_profile();
    if (attempt.has_diagnosis()) KeepOnlyCause(*attempt.mutable_diagnosis());
    if (!attempt.has_report()) continue;
    for (v1::Check& check : *attempt.mutable_report()->mutable_checks()) {
      if (check.result() != v1::Check::PASSED) check.clear_detail();
    }
  }
  return absl::OkStatus();
}

absl::Status Share(Database& database, const Caller& caller, const v1::Job& job, bool is_shared) {
  if (!HasUploadedCode(job.spec()))
    return absl::FailedPreconditionError(
        absl::StrCat("job ", job.id(), " has no uploaded code, so everyone can read it anyway"));
  ASSIGN_OR_RETURN(const bool has_asked, HasAskedFor(database, caller, job.spec_id()));
  if (!has_asked) {
    return absl::PermissionDeniedError(absl::StrCat(caller.name, " did not ask for job ", job.id(),
                                                    "; those who did, or an administrator, choose who reads it"));
  }
  return database.Write([&](Sqlite& sqlite) {
    RETURN_IF_ERROR(SetSpecShared(sqlite, job.spec_id(), is_shared));
    return AppendAuditEvent(sqlite, {caller, is_shared ? "share" : "make private", absl::StrCat("job ", job.id())},
                            absl::Now());
  });
}

absl::StatusOr<bool> MayUseFile(Database& database, const Caller& caller, const std::string& sha256) {
  return caller.is_administrator() ? true : UserKnowsFile(database, caller.name, sha256);
}

}  // namespace wheelfarm
