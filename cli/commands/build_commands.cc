// The commands that submit requests: build, which waits for the wheel, and submit, which does not.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <iostream>
#include <set>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/output/format_farm.h"
#include "cli/output/format_plan.h"
#include "cli/request/planner.h"
#include "cli/request/request_reader.h"
#include "cli/workflow/delivery.h"
#include "cli/workflow/submission.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/format/format_wheelhouse.h"
#include "common/matrix/matrix.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {
namespace {

void AddSubmitOptions(CLI::App& app, SubmitOptions& options) {
  AddRequestFlags(app, options.request);
  AddPriorityFlag(app, options.priority);
  app.add_flag("--force", options.force, "Build again although the wheel exists");
  app.add_flag("--preflight", options.preflight,
               "Prepare the toolchain, run configure and fetch the dependencies, but compile nothing");
}

struct BuildFlags {
  SubmitOptions submit;
  DownloadOptions download;

  void Declare(CLI::App& app) {
    AddSubmitOptions(app, submit);
    AddDownloadFlags(app, download);
  }
};

absl::Status RunBuild(const BuildFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const DownloadOptions download, PrepareDownload(flags.download));
  ASSIGN_OR_RETURN(const v1::SubmitRequest request, PrepareSubmission(flags.submit, farm));
  ASSIGN_OR_RETURN(const v1::Job job, SubmitAndFollow(farm, [&] { return farm.client().Submit(request); }));
  return DeliverJobResult(job, download, farm, printer);
}

struct SubmitFlags {
  SubmitOptions submit;
  std::string matrix_file;
  bool dry_run = false;

  void Declare(CLI::App& app) {
    AddSubmitOptions(app, submit);
    app.add_option("-f,--file", matrix_file, "A matrix of requests, in TOML, in place of the flags")->type_name("FILE");
    app.add_flag("--dry-run", dry_run, "Say which requests can work, and submit nothing");
  }
};

// The private farm would cancel a submitted job as soon as the command ended.
absl::StatusOr<FarmSession> OpenSharedFarm(const CommandContext& context) {
  if (context.settings.coordinator) return FarmSession::Open(context.settings, context.stop);
  return absl::UnavailableError(
      "no coordinator is set; run 'wheelfarm login' or set WHEELFARM_COORDINATOR, or use 'wheelfarm build' to build on "
      "this machine");
}

void PrintSubmittedBatch(const v1::Batch& batch, const ResultPrinter& printer) {
  std::set<int64_t> printed;  // Equal cells share a job.
  for (const v1::Batch::Cell& cell : batch.cells()) {
    if (cell.verdict() == kRefuse)
      std::cerr << PrintableLine(absl::StrCat("refused: ", cell.title(), ": ", cell.reasons())) << '\n';
    if (cell.job_id() != 0 && printed.insert(cell.job_id()).second && !printer.json())
      std::cout << cell.job_id() << '\n';
  }
  printer.Print(batch);
  std::cerr << FormatBatchSummary(batch) << "; 'wheelfarm status batch-" << batch.id() << "' shows them\n";
}

absl::Status SubmitMatrix(const SubmitFlags& flags, const CommandContext& context) {
  if (!flags.submit.request.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("-f takes the whole request from its file; move --",
                                                   flags.submit.request.begin()->first, " there"));
  }
  if (flags.submit.preflight)
    return absl::InvalidArgumentError("--preflight tries one request; give it the flags of one cell in place of -f");
  ASSIGN_OR_RETURN(const std::vector<MatrixCell> cells, ReadMatrix(flags.matrix_file));
  RequestReader reader(fs::path(flags.matrix_file).parent_path());
  Planner planner(context.settings, /*extra_catalogs=*/{}, context.stop);
  v1::SubmitBatchRequest request;
  request.set_force(flags.submit.force);
  ASSIGN_OR_RETURN(const v1::Asker::Priority priority, ParsePriorityFlag(flags.submit.priority));
  request.set_priority(priority);
  v1::Batch verdicts;
  for (const MatrixCell& cell : cells) {
    const absl::StatusOr<v1::Request> cell_request = reader.Read(cell.args);
    const absl::StatusOr<v1::PlanResponse> plan =
        cell_request.ok() ? planner.Plan(*cell_request) : cell_request.status();
    RETURN_IF_ERROR(
        WithContext(plan.status(), absl::StrCat(flags.matrix_file, cell.title.empty() ? "" : ", cell ", cell.title)));
    if (context.stop.cancelled()) return absl::CancelledError("interrupted");
    *verdicts.add_cells() = MakeBatchCell(cell.title, *plan);
    v1::SubmitBatchRequest::Cell& entry = *request.add_cells();
    entry.set_title(cell.title);
    *entry.mutable_request() = *cell_request;
  }
  const bool all_refused = absl::c_all_of(verdicts.cells(), [](const auto& cell) { return cell.verdict() == kRefuse; });
  if (flags.dry_run || all_refused) context.printer.Print(verdicts, FormatBatch(verdicts));
  if (all_refused) return absl::FailedPreconditionError("every cell is refused");
  if (flags.dry_run) return absl::OkStatus();
  ASSIGN_OR_RETURN(const FarmSession farm, OpenSharedFarm(context));
  RETURN_IF_ERROR(reader.UploadFiles(farm.client()));
  ASSIGN_OR_RETURN(const v1::Batch batch, farm.client().SubmitBatch(request));
  PrintSubmittedBatch(batch, context.printer);
  return absl::OkStatus();
}

absl::Status RunSubmit(const SubmitFlags& flags, const CommandContext& context) {
  if (!flags.matrix_file.empty()) return SubmitMatrix(flags, context);
  if (flags.dry_run)
    return PrintPlan(flags.submit.request, Planner(context.settings, /*extra_catalogs=*/{}, context.stop),
                     context.printer);
  ASSIGN_OR_RETURN(const FarmSession farm, OpenSharedFarm(context));
  ASSIGN_OR_RETURN(const v1::SubmitRequest request, PrepareSubmission(flags.submit, farm));
  ASSIGN_OR_RETURN(const v1::SubmitResponse response, farm.client().Submit(request));
  std::cerr << FormatSubmission(response);
  if (response.job().state() == v1::Job::WAITING) std::cerr << "waiting: " << FormatWait(response.job()) << '\n';
  context.printer.Print(response, absl::StrCat(response.job().id(), "\n"));
  return absl::OkStatus();
}

}  // namespace

void AddBuildCommands(const CommandGroup& group) {
  group.Add("build", RunBuild, "Build a wheel, download it, and print its pip line",
            "build --tf 2.15 --caps 8.6 --isa avx2,fma");
  group.Add("submit", RunSubmit, "Queue a build, or a matrix of them, and print the job ids",
            "submit --tf 2.8.1 --python 3.9");
}

}  // namespace wheelfarm
