// The commands about one job or batch: status, cancel, share and logs.

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/log_printer.h"
#include "cli/render.h"
#include "cli/render_plan.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

std::optional<int64_t> BatchId(const Options& options) {
  int64_t id = 0;
  return RE2::FullMatch(LowerAndTrim(options.subject), R"(b(?:atch)?[ -]?(\d{1,18}))", &id) ? std::optional(id)
                                                                                            : std::nullopt;
}

absl::StatusOr<int64_t> JobOrWheelsJob(const Options& options, const FarmAccess& farm) {
  if (!RE2::FullMatch(options.subject, R"([0-9a-f]{12}|.*\.whl)")) return JobId(options);
  ASSIGN_OR_RETURN(const v1::Wheel wheel, farm.client().GetWheel(PrintableLine(options.subject)));
  return wheel.job_id();
}

absl::Status PrintBatch(const Options& options, const absl::StatusOr<v1::Batch>& batch) {
  if (batch.ok()) std::cout << (options.json ? Json(*batch) : BatchText(*batch));
  return batch.status();
}

}  // namespace

absl::StatusOr<int64_t> JobId(const Options& options) {
  int64_t id = 0;
  if (absl::SimpleAtoi(absl::StripPrefix(absl::StripPrefix(LowerAndTrim(options.subject), "job-"), "#"), &id))
    return id;
  return absl::InvalidArgumentError(Quoted(options.subject) + " is not a job id; 'wheelfarm jobs' lists them");
}

absl::Status RunStatus(const Options& options, const FarmAccess& farm) {
  if (const std::optional<int64_t> batch = BatchId(options)) return PrintBatch(options, farm.client().GetBatch(*batch));
  ASSIGN_OR_RETURN(const int64_t id, JobOrWheelsJob(options, farm));
  ASSIGN_OR_RETURN(v1::Job job, farm.client().GetJob(id));
  farm.DropPassingLinks(job);
  std::cout << (options.json ? Json(job) : JobDetails(job));
  return absl::OkStatus();
}

absl::Status RunCancel(const Options& options, const FarmAccess& farm) {
  if (const std::optional<int64_t> batch = BatchId(options)) {
    if (options.everyone) return absl::InvalidArgumentError("--everyone is for one job; leave it out for a batch");
    return PrintBatch(options, farm.client().CancelBatch(*batch));
  }
  ASSIGN_OR_RETURN(const int64_t id, JobId(options));
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().CancelJob(id, options.everyone));
  const std::string outcome = job.has_end_time() ? "is cancelled" : "goes on without you, for " + FormatAskers(job);
  std::cout << (options.json ? Json(job) : PrintableLine(absl::StrCat("job ", id, " ", outcome)) + "\n");
  return absl::OkStatus();
}

absl::Status RunShare(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const int64_t id, JobId(options));
  v1::ShareJobRequest request;
  request.set_job_id(id);
  request.set_undo(options.undo);
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().ShareJob(request));
  std::cout << (options.json
                    ? Json(job)
                    : absl::StrCat("job ", id, job.is_private() ? " is private\n" : " is shared with the lab\n"));
  return absl::OkStatus();
}

absl::Status RunLogs(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const int64_t id, JobOrWheelsJob(options, farm));
  // Also fails at once if there is no coordinator, rather than waiting for one.
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().GetJob(id));
  if (job.state() == v1::Job::WAITING) std::cerr << "waiting: " << FormatWait(job) << '\n';
  v1::ReadLogRequest request;
  request.set_job_id(id);
  request.set_attempt_number(options.attempt);
  request.set_follow(options.follow);
  LogPrinter printer(options.json);
  return farm.FollowThroughOutages([&] {
    return farm.client().ReadLog(v1::ReadLogRequest(request), [&](const v1::LogChunk& chunk) {
      request.set_attempt_number(chunk.attempt_number());
      request.set_offset(chunk.offset() + std::ssize(chunk.data()));
      return printer.Print(chunk);
    });
  });
}

}  // namespace wheelfarm
