// The commands about one job: submit, status, cancel and logs.

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/log_printer.h"
#include "cli/render.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

absl::StatusOr<int64_t> JobId(const Options& options) {
  int64_t id = 0;
  if (absl::SimpleAtoi(absl::StripPrefix(absl::StripAsciiWhitespace(options.subject), "#"), &id)) return id;
  return absl::InvalidArgumentError(Quoted(options.subject) + " is not a job id; 'wheelfarm jobs' lists them");
}

}  // namespace

v1::SubmitRequest SubmitRequestFrom(const Options& options) {
  v1::SubmitRequest request;
  *request.mutable_request() = options.request;
  request.set_force(options.force);
  return request;
}

void AnnounceSubmission(const v1::SubmitResponse& response) {
  std::cerr << "job " << response.job().id() << ": " << JobTitle(response.job());
  if (response.outcome() == v1::SubmitResponse::JOINED) std::cerr << " (already under way)";
  if (response.outcome() == v1::SubmitResponse::ALREADY_BUILT)
    std::cerr << " (already in the store, so nothing is built)";
  std::cerr << '\n';
}

absl::Status RunSubmit(const Options& options, const FarmAccess& farm) {
  if (farm.private_farm() != nullptr) {
    return absl::UnavailableError(
        "no coordinator is set; set WHEELFARM_COORDINATOR, or use 'wheelfarm build' to build on this machine");
  }
  ASSIGN_OR_RETURN(const v1::SubmitResponse response, farm.client().Submit(SubmitRequestFrom(options)));
  AnnounceSubmission(response);
  if (response.job().state() == v1::Job::WAITING)
    std::cerr << "waiting: " << PrintableLine(response.job().waiting_reason()) << '\n';
  std::cout << (options.json ? Json(response) : std::to_string(response.job().id()) + "\n");
  return absl::OkStatus();
}

absl::Status RunStatus(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const int64_t id, JobId(options));
  ASSIGN_OR_RETURN(v1::Job job, farm.client().GetJob(id));
  farm.DropPassingLinks(job);
  std::cout << (options.json ? Json(job) : JobDetails(job));
  return absl::OkStatus();
}

absl::Status RunCancel(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const int64_t id, JobId(options));
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().CancelJob(id));
  std::cout << (options.json ? Json(job) : "job " + std::to_string(id) + " is cancelled\n");
  return absl::OkStatus();
}

absl::Status RunLogs(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const int64_t id, JobId(options));
  // Also fails at once if there is no coordinator, rather than waiting for one.
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().GetJob(id));
  if (job.state() == v1::Job::WAITING) std::cerr << "waiting: " << PrintableLine(job.waiting_reason()) << '\n';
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
