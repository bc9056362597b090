// The commands about jobs and batches: jobs, batches, status, wait, logs, cancel, retry and share.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>
#include <unistd.h>

#include <iostream>
#include <optional>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/output/format_farm.h"
#include "cli/output/format_plan.h"
#include "cli/output/log_printer.h"
#include "cli/request/request_reader.h"
#include "cli/workflow/delivery.h"
#include "cli/workflow/submission.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/format/format_wheelhouse.h"

namespace wheelfarm {
namespace {

// Returns nothing unless the text names a batch, as "batch-3" or "b3" does.
std::optional<int64_t> ParseBatchArgument(const std::string& text) {
  int64_t id = 0;
  return RE2::FullMatch(LowerAndTrim(text), R"(b(?:atch)?[ -]?(\d{1,18}))", &id) ? std::optional(id) : std::nullopt;
}

// A wheel's id or file name stands for the job that made the wheel.
absl::StatusOr<int64_t> ResolveJobArgument(const std::string& text, const FarmSession& farm) {
  if (!RE2::FullMatch(text, R"([0-9a-f]{12}|.*\.whl)")) return ParseJobArgument(text);
  ASSIGN_OR_RETURN(const v1::Wheel wheel, farm.client().GetWheel(PrintableLine(text)));
  return wheel.job_id();
}

absl::Status PrintBatch(const absl::StatusOr<v1::Batch>& batch, const ResultPrinter& printer) {
  if (batch.ok()) printer.Print(*batch, FormatBatch(*batch));
  return batch.status();
}

struct JobsFlags {
  std::vector<std::string> states;
  std::string user;
  RequestArgs filter;
  PagingFlags paging;

  void Declare(CLI::App& app) {
    app.add_option("--state", states, "waiting, running, succeeded, failed or cancelled")
        ->type_name("LIST")
        ->delimiter(',');
    app.add_option("--user", user, "Only the jobs that this user asked for")->type_name("NAME");
    AddFilterFlags(app, filter);
    AddPagingFlags(app, paging);
  }
};

absl::Status RunJobs(const JobsFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  auto request = flags.paging.MakeRequest<v1::ListJobsRequest>();
  ASSIGN_OR_RETURN(*request.mutable_filter(), RequestReader().Read(flags.filter));
  request.set_user(PrintableLine(flags.user));
  for (const std::string& name : flags.states) {
    v1::Job::State state = v1::Job::STATE_UNSPECIFIED;
    if (!v1::Job::State_Parse(absl::AsciiStrToUpper(name), &state) || state == v1::Job::STATE_UNSPECIFIED) {
      return absl::InvalidArgumentError(
          Quoted(name) + " is not a state; give --state waiting, running, succeeded, failed or cancelled");
    }
    request.add_states(state);
  }
  ASSIGN_OR_RETURN(v1::ListJobsResponse response, farm.client().ListJobs(request));
  for (v1::Job& job : *response.mutable_jobs()) farm.AdaptInstallLine(job);
  printer.PrintList(response, response.jobs_size(), FormatJobTable(response), "no jobs", response.next_page_token());
  return absl::OkStatus();
}

struct BatchesFlags {
  std::string user;
  PagingFlags paging;

  void Declare(CLI::App& app) {
    app.add_option("--user", user, "Only the batches that this user submitted")->type_name("NAME");
    AddPagingFlags(app, paging);
  }
};

absl::Status RunBatches(const BatchesFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  auto request = flags.paging.MakeRequest<v1::ListBatchesRequest>();
  request.set_user(PrintableLine(flags.user));
  ASSIGN_OR_RETURN(const v1::ListBatchesResponse response, farm.client().ListBatches(request));
  std::vector<TableRow> rows = {{"SUBMITTED", "BY", "BATCH"}};
  for (const v1::Batch& batch : response.batches())
    rows.push_back({FormatLocalTime(batch.create_time()), batch.user(), FormatBatchSummary(batch)});
  printer.PrintList(response, response.batches_size(), FormatTable(rows), "no batches", response.next_page_token());
  return absl::OkStatus();
}

struct StatusFlags {
  std::string job;

  void Declare(CLI::App& app) { AddPositional(app, "JOB", job, "A job id, a wheel's id, or a batch such as batch-3"); }
};

absl::Status RunStatus(const StatusFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  if (const std::optional<int64_t> batch = ParseBatchArgument(flags.job))
    return PrintBatch(farm.client().GetBatch(*batch), printer);
  ASSIGN_OR_RETURN(const int64_t id, ResolveJobArgument(flags.job, farm));
  ASSIGN_OR_RETURN(v1::Job job, farm.client().GetJob(id));
  farm.AdaptInstallLine(job);
  printer.Print(job, FormatJobDetails(job));
  return absl::OkStatus();
}

struct WaitFlags {
  std::string job;

  void Declare(CLI::App& app) { AddPositional(app, "JOB", job, "A job id, or a batch such as batch-3"); }
};

absl::Status RunWait(const WaitFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  if (const std::optional<int64_t> batch_id = ParseBatchArgument(flags.job)) {
    ASSIGN_OR_RETURN(const v1::Batch batch, FollowBatch(farm, *batch_id));
    printer.Print(batch, FormatBatch(batch));
    if (batch.state() == v1::Job::SUCCEEDED) return absl::OkStatus();
    return absl::AbortedError(
        absl::StrCat("not every job succeeded; 'wheelfarm retry batch-", *batch_id, "' tries those again"));
  }
  ASSIGN_OR_RETURN(const int64_t id, ParseJobArgument(flags.job));
  // This call fails at once if there is no coordinator, where following the job would wait for one.
  ASSIGN_OR_RETURN(v1::Job job, farm.client().GetJob(id));
  if (!job.has_end_time()) {
    ASSIGN_OR_RETURN(job, FollowJob(farm, id));
  }
  return DeliverJobResult(job, /*download=*/std::nullopt, farm, printer);
}

struct LogsFlags {
  std::string job;
  bool follow = false;
  int attempt = 0;

  void Declare(CLI::App& app) {
    AddPositional(app, "JOB", job, "A job id, or a wheel's id");
    app.add_flag("-f,--follow", follow, "Keep printing until the job ends");
    app.add_option("--attempt", attempt, "Which attempt (default: the latest)")->type_name("NUMBER");
  }
};

absl::Status RunLogs(const LogsFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const int64_t id, ResolveJobArgument(flags.job, farm));
  // This call also fails at once if there is no coordinator, where the retries below would wait for one.
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().GetJob(id));
  if (job.state() == v1::Job::WAITING) std::cerr << "waiting: " << FormatWait(job) << '\n';
  v1::ReadLogRequest request;
  request.set_job_id(id);
  request.set_attempt_number(flags.attempt);
  request.set_follow(flags.follow);
  using Format = LogPrinter::Format;
  LogPrinter log(printer.json() ? Format::kJson : isatty(STDOUT_FILENO) != 0 ? Format::kText : Format::kRaw, std::cout);
  return farm.RetryThroughOutages([&] {
    // The call gets a copy, since `request` advances to where a retry must resume.
    return farm.client().ReadLog(v1::ReadLogRequest(request), [&](const v1::LogChunk& chunk) {
      request.set_attempt_number(chunk.attempt_number());
      request.set_offset(chunk.offset() + std::ssize(chunk.data()));
      return log.Print(chunk);
    });
  });
}

struct CancelFlags {
  std::string job;
  bool everyone = false;

  void Declare(CLI::App& app) {
    AddPositional(app, "JOB", job, "A job id, or a batch such as batch-3");
    app.add_flag("--everyone", everyone, "Stop it although others want it; for an administrator");
  }
};

absl::Status RunCancel(const CancelFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  if (const std::optional<int64_t> batch = ParseBatchArgument(flags.job)) {
    if (flags.everyone) return absl::InvalidArgumentError("--everyone is for one job; leave it out for a batch");
    return PrintBatch(farm.client().CancelBatch(*batch), printer);
  }
  ASSIGN_OR_RETURN(const int64_t id, ParseJobArgument(flags.job));
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().CancelJob(id, flags.everyone));
  const std::string outcome = job.has_end_time() ? "is cancelled" : "goes on without you, for " + FormatAskers(job);
  printer.Print(job, PrintableLine(absl::StrCat("job ", id, " ", outcome)) + "\n");
  return absl::OkStatus();
}

struct RetryFlags {
  std::string job;
  bool force = false;
  std::string priority;

  void Declare(CLI::App& app) {
    AddPositional(app, "JOB", job, "A job id, or a batch such as batch-3 for its failed and cancelled jobs");
    app.add_flag("--force", force, "Build the wheel again");
    AddPriorityFlag(app, priority);
  }
};

absl::Status RunRetry(const RetryFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  if (const std::optional<int64_t> batch = ParseBatchArgument(flags.job)) {
    if (flags.force || !flags.priority.empty())
      return absl::InvalidArgumentError("--force and --priority are for one job; leave them out for a batch");
    return PrintBatch(farm.client().RetryBatch(*batch), printer);
  }
  ASSIGN_OR_RETURN(const int64_t id, ParseJobArgument(flags.job));
  ASSIGN_OR_RETURN(const v1::Asker::Priority priority, ParsePriorityFlag(flags.priority));
  v1::RetryJobRequest request;
  request.set_job_id(id);
  request.set_force(flags.force);
  request.set_priority(priority);
  if (farm.is_private()) {  // The job would end with this command, so the command has to wait for it.
    RETURN_IF_ERROR(farm.EnsureWorker());
    ASSIGN_OR_RETURN(const v1::Job job, SubmitAndFollow(farm, [&] { return farm.client().RetryJob(request); }));
    return DeliverJobResult(job, /*download=*/std::nullopt, farm, printer);
  }
  ASSIGN_OR_RETURN(const v1::SubmitResponse response, farm.client().RetryJob(request));
  std::cerr << FormatSubmission(response);
  printer.Print(response, absl::StrCat(response.job().id(), "\n"));
  return absl::OkStatus();
}

struct ShareFlags {
  std::string job;
  bool undo = false;

  void Declare(CLI::App& app) {
    AddPositional(app, "JOB", job, "A job id");
    app.add_flag("--undo", undo, "Make the job private again");
  }
};

absl::Status RunShare(const ShareFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const int64_t id, ParseJobArgument(flags.job));
  v1::ShareJobRequest request;
  request.set_job_id(id);
  request.set_undo(flags.undo);
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().ShareJob(request));
  printer.Print(job, absl::StrCat("job ", id, job.is_private() ? " is private\n" : " is shared with the lab\n"));
  return absl::OkStatus();
}

}  // namespace

void AddJobCommands(const CommandGroup& group) {
  group.Add("jobs", RunJobs, "List jobs, newest first; the request flags filter the list",
            "jobs --state waiting,running --tf 2.15");
  group.Add("batches", RunBatches, "List the batches of 'submit -f', newest first", "batches --user alice");
  group.Add("status", RunStatus, "Show a job, its attempts and its checks", "status 12");
  group.Add("wait", RunWait, "Wait for a job or a batch to end, and print the result", "wait 12");
  group.Add("logs", RunLogs, "Print a job's log", "logs 12 -f");
  group.Add("cancel", RunCancel, "Stop a job, unless someone else wants it too", "cancel 12");
  group.Add("retry", RunRetry, "Submit a job again; if it had made a wheel, only the checks are repeated", "retry 12");
  group.Add("share", RunShare, "Let the lab read the logs and provenance of a job with your own code", "share 12");
}

}  // namespace wheelfarm
