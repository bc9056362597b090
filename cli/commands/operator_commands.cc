// The commands about the farm's workers, toolchains and cache: workers, layers, and admin purge, qualify and drain.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/output/format_farm.h"
#include "cli/workflow/submission.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {
namespace {

absl::Status RunWorkers(const NoFlags& /*flags*/, const FarmSession& farm, const ResultPrinter& printer) {
  RETURN_IF_ERROR(farm.EnsureWorker());
  ASSIGN_OR_RETURN(const v1::ListWorkersResponse response, farm.client().ListWorkers());
  printer.PrintList(response, response.workers_size(), FormatWorkerTable(response),
                    "no worker is connected; start wheelfarm-worker");
  return absl::OkStatus();
}

absl::Status RunLayers(const NoFlags& /*flags*/, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const v1::ListLayersResponse response, farm.client().ListLayers());
  printer.PrintList(response, response.layers_size(), FormatLayerTable(response), "no layers");
  return absl::OkStatus();
}

struct PurgeFlags {
  std::string job;

  void Declare(CLI::App& app) { AddPositional(app, "JOB", job, "A job id"); }
};

absl::Status RunPurge(const PurgeFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const int64_t id, ParseJobArgument(flags.job));
  ASSIGN_OR_RETURN(const v1::PurgeJobResponse purged, farm.client().PurgeJob(id));
  if (purged.cache_is_external())
    std::cerr << "the farm uses an external cache, which keeps what the job wrote there\n";
  printer.Print(purged, absl::StrCat("removed what job ", id, " wrote: ", purged.cached_results(),
                                     " of the cache's results and ", purged.layers(), " of the layers\n"));
  return absl::OkStatus();
}

struct QualifyFlags {
  std::vector<std::string> releases;
  RequestArgs request;
  std::string priority;

  void Declare(CLI::App& app) {
    app.add_option("RELEASE", releases, "Series or releases (default: every series in the catalog)")->type_name("");
    AddRequestFlags(app, request);
    app.get_option("--tf")->group("");  // The flag is parsed only to be refused with advice, so the help leaves it out.
    AddPriorityFlag(app, priority);
  }
};

// Returns the releases that were typed, or else every series in the catalog, newest first.
absl::StatusOr<std::vector<std::string>> ReleasesToQualify(const QualifyFlags& flags) {
  if (flags.request.contains("tf"))
    return absl::InvalidArgumentError("list the releases without --tf: qualify 2.15 2.20");
  std::vector<std::string> releases;
  for (const std::string& word : flags.releases) {
    for (const absl::string_view release : absl::StrSplit(word, absl::ByAnyChar(", "), absl::SkipEmpty()))
      releases.emplace_back(release);
  }
  if (!releases.empty()) return releases;
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  const Project& project = *catalog.FindProject(flags.request.contains("sample") ? kSampleProject : kDefaultProject);
  for (const Release& release : project.releases) releases.insert(releases.begin(), VersionPrefix(release.latest, 2));
  return releases;
}

// A refusal is recorded in the cell and is not an error.
absl::StatusOr<v1::Batch::Cell> SubmitPreflight(const QualifyFlags& flags, const std::string& release,
                                                const FarmSession& farm) {
  SubmitOptions options{.request = flags.request, .priority = flags.priority, .force = true, .preflight = true};
  options.request["tf"] = {release};
  const absl::StatusOr<v1::SubmitRequest> request = PrepareSubmission(options, farm);
  const absl::StatusOr<v1::SubmitResponse> response =
      request.ok() ? farm.Submit([&] { return farm.client().Submit(*request); }) : request.status();
  v1::Batch::Cell cell;
  cell.set_title(PrintableLine(release, 40));
  if (absl::IsFailedPrecondition(response.status())) {
    cell.set_verdict(kRefuse);
    cell.set_reasons(std::string(response.status().message()));
    return cell;
  }
  RETURN_IF_ERROR(WithContext(response.status(), cell.title()));
  cell.set_verdict(response->warnings().empty() ? kAccept : kWarn);
  cell.set_job_id(response->job().id());
  return cell;
}

absl::Status AwaitPreflight(const FarmSession& farm, v1::Batch::Cell& cell) {
  const absl::StatusOr<v1::Job> job = farm.AwaitJob(cell.job_id(), [](const v1::Job&) {});
  // A release that this machine cannot build is one failed row, and the other releases are still tried.
  const bool cannot_run_here = farm.is_private() && absl::IsFailedPrecondition(job.status());
  if (!job.ok() && !cannot_run_here) return job.status();
  cell.set_state(job.ok() ? job->state() : v1::Job::FAILED);
  cell.set_failure(job.ok() ? job->failure() : std::string(job.status().message()));
  return absl::OkStatus();
}

std::string FormatPreflightResult(const v1::Batch::Cell& cell) {
  if (cell.verdict() == kRefuse) return "refused";
  return cell.state() == v1::Job::SUCCEEDED ? "passed" : FormatEnumName(v1::Job::State_Name(cell.state()));
}

absl::Status RunQualify(const QualifyFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const std::vector<std::string> releases, ReleasesToQualify(flags));
  v1::Batch batch;
  for (const std::string& release : releases) {
    ASSIGN_OR_RETURN(*batch.add_cells(), SubmitPreflight(flags, release, farm));
  }
  std::vector<TableRow> rows = {{"RELEASE", "RESULT", "JOB", "WHY"}};
  int failures = 0;
  for (v1::Batch::Cell& cell : *batch.mutable_cells()) {
    if (cell.job_id() != 0) RETURN_IF_ERROR(AwaitPreflight(farm, cell));
    if (cell.state() != v1::Job::SUCCEEDED) ++failures;
    std::cerr << cell.title() << ": " << FormatPreflightResult(cell) << '\n';
    rows.push_back({cell.title(), FormatPreflightResult(cell), cell.job_id() == 0 ? "-" : std::to_string(cell.job_id()),
                    PrintableLine(cell.reasons() + cell.failure())});
  }
  batch.set_state(failures == 0 ? v1::Job::SUCCEEDED : v1::Job::FAILED);
  printer.Print(batch, FormatTable(rows));
  if (failures == 0) return absl::OkStatus();
  return absl::UnknownError(absl::StrCat(failures, " of ", batch.cells_size(),
                                         " releases did not pass; 'wheelfarm status JOB' explains a failure"));
}

struct DrainFlags {
  std::string worker;
  bool undo = false;
  bool wait = false;
  std::string reason;

  void Declare(CLI::App& app) {
    AddPositional(app, "WORKER", worker, "A worker's name");
    CLI::Option* undo_flag =
        app.add_flag("--undo", undo, "Give the worker jobs again, also if the farm set it aside for failing");
    app.add_flag("--wait", wait, "Return only once the worker is idle")->excludes(undo_flag);
    app.add_option("--reason", reason, "A reason for 'wheelfarm workers' to show")
        ->type_name("TEXT")
        ->excludes(undo_flag);
  }
};

void DropEndedShares(const FarmSession& farm, v1::Worker& worker) {
  const auto has_ended = [&](const v1::Share& share) {
    const absl::StatusOr<v1::Job> job = farm.client().GetJob(share.job_id());
    return job.ok() && (job->state() != v1::Job::RUNNING || job->attempts().rbegin()->worker_name() != worker.name());
  };
  auto& shares = *worker.mutable_shares();
  shares.erase(std::remove_if(shares.begin(), shares.end(), has_ended), shares.end());
  worker.set_online(false);
}

// `response` lists the workers that have that name. This polls until they have no jobs, and updates `response`.
absl::Status AwaitIdle(const std::string& name, const FarmSession& farm, v1::ListWorkersResponse& response) {
  const auto is_busy = [](const v1::Worker& worker) { return !worker.shares().empty(); };
  const auto has_other_name = [&](const v1::Worker& worker) { return worker.name() != name; };
  if (absl::c_any_of(response.workers(), is_busy)) std::cerr << "waiting for its jobs to end\n";
  while (absl::c_any_of(response.workers(), is_busy)) {
    if (farm.stop().Wait(absl::Seconds(1))) return absl::CancelledError("interrupted; the worker goes on draining");
    absl::StatusOr<v1::ListWorkersResponse> latest = farm.client().ListWorkers();
    if (absl::IsUnavailable(latest.status())) continue;
    RETURN_IF_ERROR(latest.status());
    auto& workers = *latest->mutable_workers();
    workers.erase(std::remove_if(workers.begin(), workers.end(), has_other_name), workers.end());
    if (workers.empty()) {
      // A temporary worker is not listed once it has left, nor until it reconnects to a restarted coordinator.
      for (v1::Worker& worker : *response.mutable_workers()) DropEndedShares(farm, worker);
    } else {
      response = *std::move(latest);
    }
  }
  return absl::OkStatus();
}

absl::Status RunDrain(const DrainFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  v1::DrainWorkerRequest request;
  request.set_name(PrintableLine(flags.worker));
  request.set_undo(flags.undo);
  request.set_reason(PrintableLine(flags.reason));
  ASSIGN_OR_RETURN(v1::ListWorkersResponse response, farm.client().DrainWorker(request));
  if (flags.wait) RETURN_IF_ERROR(AwaitIdle(request.name(), farm, response));
  std::string text;
  for (const v1::Worker& worker : response.workers())
    text += PrintableLine(worker.name() + " is " + FormatWorkerStatus(worker)) + "\n";
  printer.Print(response, text);
  return absl::OkStatus();
}

}  // namespace

void AddFarmListings(const CommandGroup& group) {
  group.Add("workers", RunWorkers, "List the workers and what they have", "workers");
  group.Add("layers", RunLayers, "List the toolchain layers, sources and downloads that the farm keeps", "layers");
}

void AddOperatorCommands(const CommandGroup& group) {
  group.Add("purge", RunPurge, "Remove what a job wrote to the cache, and the layers that it stored", "admin purge 12");
  group.Add("qualify", RunQualify, "Try each release as far as --preflight goes, and print a table of the results",
            "admin qualify 2.15 2.20 --caps 8.6");
  group.Add("drain", RunDrain, "Let a worker finish its jobs, and give it no more", "admin drain node7 --wait");
}

}  // namespace wheelfarm
