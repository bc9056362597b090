// Plans and submits requests, and follows their jobs.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "cli/output/result_printer.h"
#include "cli/request/planner.h"
#include "cli/workflow/farm_session.h"
#include "common/matrix/request_args.h"

namespace wheelfarm {

// A request and the way to queue it, as the user typed them.
struct SubmitOptions {
  RequestArgs request;
  std::string priority;
  bool force = false;
  bool preflight = false;
};

// Parses the value of --priority. An empty value leaves the priority unspecified.
absl::StatusOr<v1::Asker::Priority> ParsePriorityFlag(const std::string& text);

// Prints the plan for a request. Returns FAILED_PRECONDITION if the plan refuses the request.
absl::Status PrintPlan(const RequestArgs& args, Planner planner, const ResultPrinter& printer);

// Reads the request's files, uploads its patches and source tree, and returns the message that submits it.
absl::StatusOr<v1::SubmitRequest> PrepareSubmission(const SubmitOptions& options, const FarmSession& farm);

// Submits a job, shows its progress on standard error, and returns it once it has ended, even if it failed.
absl::StatusOr<v1::Job> SubmitAndFollow(const FarmSession& farm, const SubmitFunction& submit);

// Shows a job's progress on standard error until the job ends, and returns it.
absl::StatusOr<v1::Job> FollowJob(const FarmSession& farm, int64_t id);

// Does the same for a batch, until all of its jobs have ended.
absl::StatusOr<v1::Batch> FollowBatch(const FarmSession& farm, int64_t id);

}  // namespace wheelfarm
