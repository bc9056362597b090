// Proving the catalog: a preflight of each of some releases, and a table of how far each got.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/render.h"
#include "cli/request_reader.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/table.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {
namespace {

// Those that were typed, or else every series of the catalog, newest first.
absl::StatusOr<std::vector<std::string>> ReleasesToTry(const Options& options) {
  std::vector<std::string> releases;
  for (const std::string& word : options.releases) {
    for (const absl::string_view release : absl::StrSplit(word, absl::ByAnyChar(", "), absl::SkipEmpty()))
      releases.emplace_back(release);
  }
  if (options.spec.contains("tf"))
    return absl::InvalidArgumentError("list the releases without --tf: qualify 2.15 2.20");
  if (!releases.empty()) return releases;
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  const Project& project = *catalog.FindProject(options.spec.contains("sample") ? kSampleProject : kDefaultProject);
  for (const Release& release : project.releases) releases.insert(releases.begin(), VersionPrefix(release.latest, 2));
  return releases;
}

absl::StatusOr<v1::Batch::Cell> Submit(Options options, const std::string& release, const FarmAccess& farm) {
  options.spec["tf"] = {release};
  options.preflight = options.force = true;
  const absl::StatusOr<v1::SubmitRequest> request = PrepareSubmission(options, farm);
  const absl::StatusOr<v1::SubmitResponse> response = request.ok() ? farm.client().Submit(*request) : request.status();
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

absl::Status Await(const FarmAccess& farm, v1::Batch::Cell& cell) {
  absl::Status cannot_run;
  absl::Status status = farm.FollowThroughOutages([&] {
    return farm.client().WatchJob(cell.job_id(), [&](const v1::Job& job) {
      cell.set_state(job.state());
      cell.set_failure(job.failure());
      if (farm.private_farm() != nullptr) cannot_run = farm.private_farm()->CheckCanRun(job);
      return cannot_run;
    });
  });
  if (cannot_run.ok()) return status;
  cell.set_state(v1::Job::FAILED);
  cell.set_failure(std::string(cannot_run.message()));
  return absl::OkStatus();
}

std::string ResultOf(const v1::Batch::Cell& cell) {
  if (cell.verdict() == kRefuse) return "refused";
  return cell.state() == v1::Job::SUCCEEDED ? "passed" : EnumWord(v1::Job::State_Name(cell.state()));
}

}  // namespace

absl::Status RunQualify(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const std::vector<std::string> releases, ReleasesToTry(options));
  v1::Batch batch;
  for (const std::string& release : releases) {
    ASSIGN_OR_RETURN(*batch.add_cells(), Submit(options, release, farm));
  }
  std::vector<Row> rows = {{"RELEASE", "RESULT", "JOB", "WHY"}};
  for (v1::Batch::Cell& cell : *batch.mutable_cells()) {
    if (cell.job_id() != 0) RETURN_IF_ERROR(Await(farm, cell));
    std::cerr << cell.title() << ": " << ResultOf(cell) << '\n';
    rows.push_back({cell.title(), ResultOf(cell), cell.job_id() == 0 ? "-" : std::to_string(cell.job_id()),
                    PrintableLine(cell.reasons() + cell.failure())});
  }
  const auto passed =
      absl::c_count_if(batch.cells(), [](const auto& cell) { return cell.state() == v1::Job::SUCCEEDED; });
  batch.set_state(passed == batch.cells_size() ? v1::Job::SUCCEEDED : v1::Job::FAILED);
  std::cout << (options.json ? Json(batch) : Table(rows));
  if (passed == batch.cells_size()) return absl::OkStatus();
  return absl::UnknownError(absl::StrCat(batch.cells_size() - passed, " of ", batch.cells_size(),
                                         " releases did not pass; 'wheelfarm status JOB' explains a failure"));
}

}  // namespace wheelfarm
