// The commands that need no farm: plan, probe and explain.
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <unistd.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/planner.h"
#include "cli/render.h"
#include "cli/render_plan.h"
#include "cli/request_reader.h"
#include "common/base/status.h"
#include "common/diagnosis/explain.h"
#include "common/machine/profile.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {

namespace {

// Of its last attempt, in a file without a name.
absl::StatusOr<Fd> LogOfJob(int64_t id, const UserSettings& settings, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const FarmAccess farm, FarmAccess::Open(settings, stop));
  ASSIGN_OR_RETURN(const TempFile file, TempFile::Create(SystemTempDirectory(), 0600));
  v1::ReadLogRequest request;
  request.set_job_id(id);
  RETURN_IF_ERROR(
      farm.client().ReadLog(request, [&](const v1::LogChunk& chunk) { return WriteAll(file.fd(), chunk.data()); }));
  return OpenFile(file.path(), O_RDONLY);
}

}  // namespace

absl::Status RunPlan(const Options& options, const UserSettings& settings, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const v1::Request request, RequestReader().WithoutNotes().Read(options.spec));
  ASSIGN_OR_RETURN(const v1::PlanResponse plan, Planner(settings, options.data_files, stop).Plan(request));
  std::cout << (options.json ? Json(plan) : PlanText(plan));
  return plan.verdict() == kRefuse ? absl::FailedPreconditionError("the request is refused") : absl::OkStatus();
}

absl::Status RunProbe(const Options& options, const UserSettings& /*settings*/, const CancellationToken& /*stop*/) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  ASSIGN_OR_RETURN(const v1::Machine machine, ProfileOfThisMachine(catalog));
  const std::string text = options.json ? Json(machine) : ProfileText(machine);
  if (options.file.empty()) {
    std::cout << text;
    return absl::OkStatus();
  }
  const absl::Status written = WriteFileAtomically(fs::absolute(options.file), text);
  return written.ok()
             ? written
             : absl::InvalidArgumentError(absl::StrCat(written.message(), "; give -o a file that can be written"));
}

absl::Status RunExplain(const Options& options, const UserSettings& settings, const CancellationToken& stop) {
  const auto unreadable = [&](const absl::Status& status) {
    return absl::InvalidArgumentError(
        absl::StrCat(status.message(), "; name a build's log or a job's id, or - for standard input"));
  };
  const bool is_job = !PathExists(options.subject) && JobId(options).ok();
  const absl::StatusOr<Fd> log = is_job                   ? LogOfJob(*JobId(options), settings, stop)
                                 : options.subject == "-" ? Fd(dup(STDIN_FILENO))
                                                          : OpenFile(options.subject, O_RDONLY);
  if (!log.ok()) return is_job ? log.status() : unreadable(log.status());
  ASSIGN_OR_RETURN(const DiagnosisRules rules, DiagnosisRules::Load(options.data_files));
  absl::StatusOr<v1::Diagnosis> diagnosis = Explain(*log, rules, stop);
  if (!diagnosis.ok()) return stop.cancelled() ? diagnosis.status() : unreadable(diagnosis.status());
  if (is_job) NameJob(*JobId(options), *diagnosis);
  std::cout << (options.json ? Json(*diagnosis) : DiagnosisText(*diagnosis));
  return absl::OkStatus();
}

}  // namespace wheelfarm
