// The commands under `wheelfarm admin` that look after the store and the workers.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/render.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/table.h"

namespace wheelfarm {

namespace {

v1::MarkWheelRequest MarkFrom(const Options& options) {
  v1::MarkWheelRequest request;
  request.set_wheel(PrintableLine(options.subject));
  request.set_undo(options.undo);
  request.set_reason(PrintableLine(options.reason));
  return request;
}

absl::Status PrintMarked(const Options& options, const FarmAccess& farm, absl::StatusOr<v1::Wheel> wheel,
                         const char* what) {
  RETURN_IF_ERROR(wheel.status());
  farm.DropPassingLinks(*wheel);
  std::cout << (options.json
                    ? Json(*wheel)
                    : PrintableLine(absl::StrCat(wheel->filename(), options.undo ? " is not " : " is ", what)) + "\n");
  return absl::OkStatus();
}

}  // namespace

absl::Status RunPin(const Options& options, const FarmAccess& farm) {
  return PrintMarked(options, farm, farm.client().PinWheel(MarkFrom(options)), "pinned");
}

absl::Status RunYank(const Options& options, const FarmAccess& farm) {
  return PrintMarked(options, farm, farm.client().YankWheel(MarkFrom(options)), "yanked");
}

absl::Status RunGc(const Options& options, const FarmAccess& farm) {
  v1::CollectGarbageRequest request;
  request.set_dry_run(options.dry_run);
  request.set_orphans(options.orphans);
  ASSIGN_OR_RETURN(const v1::CollectGarbageResponse response, farm.client().CollectGarbage(request));
  std::vector<Row> rows;
  for (const auto& item : response.items())
    rows.push_back({item.kind(), FormatMegabytes(item.size_bytes()), item.name(), item.reason()});
  std::cout << (options.json ? Json(response)
                             : absl::StrCat(Table(rows), options.dry_run ? "would remove " : "removed ", rows.size(),
                                            rows.size() == 1 ? " file, " : " files, ",
                                            FormatMegabytes(response.size_bytes()), "\n"));
  if (response.orphans_left() > 0) {
    std::cerr << "left " << FormatCount(response.orphans_left(), "file")
              << " that the database does not know; unless it is an older one, --orphans may remove them\n";
  }
  return absl::OkStatus();
}

absl::Status RunFsck(const Options& options, const FarmAccess& farm) {
  v1::CheckStoreRequest request;
  request.set_repair(options.repair);
  ASSIGN_OR_RETURN(const v1::CheckStoreResponse response, farm.client().CheckStore(request));
  std::vector<Row> rows;
  int faults = 0;
  int orphans = 0;
  for (const auto& problem : response.problems()) {
    rows.push_back({problem.kind(), problem.path(), problem.subject() + (problem.repaired() ? " (repaired)" : "")});
    if (!problem.repaired()) ++(problem.kind() == "orphaned" ? orphans : faults);
  }
  std::cout << (options.json
                    ? Json(response)
                    : absl::StrCat(Table(rows), "read the database and ", response.files(), " files, ",
                                   FormatMegabytes(response.size_bytes()), rows.empty() ? ": all is well\n" : "\n"));
  if (orphans > 0)
    std::cerr << "an orphan is left by a kill or an unused upload, or is a file that an older database does not know; "
                 "'admin gc --orphans' removes it\n";
  if (faults == 0) return absl::OkStatus();
  if (response.problems(0).path() == "farm.db")
    return absl::DataLossError(
        "the database is damaged; restore a backup into a new directory with 'wheelfarm admin restore'");
  return absl::DataLossError(
      absl::StrCat(faults, " not whole; get the files back with 'wheelfarm admin restore'",
                   options.repair ? ", or submit them again" : ", or give them up with --repair"));
}

absl::Status RunPurge(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const int64_t id, JobId(options));
  ASSIGN_OR_RETURN(const v1::PurgeJobResponse purged, farm.client().PurgeJob(id));
  if (purged.cache_is_external())
    std::cerr << "the farm uses an external cache, which keeps what the job wrote there\n";
  std::cout << (options.json ? Json(purged)
                             : absl::StrCat("removed what job ", id, " wrote: ", purged.cached_results(),
                                            " of the cache's results and ", purged.layers(), " of the layers\n"));
  return absl::OkStatus();
}

absl::Status RunDrain(const Options& options, const FarmAccess& farm) {
  v1::DrainWorkerRequest request;
  request.set_name(PrintableLine(options.subject));
  request.set_undo(options.undo);
  request.set_reason(PrintableLine(options.reason));
  ASSIGN_OR_RETURN(v1::ListWorkersResponse response, farm.client().DrainWorker(request));
  const auto is_busy = [](const v1::Worker& worker) { return !worker.shares().empty(); };
  if (options.wait && absl::c_any_of(response.workers(), is_busy)) std::cerr << "waiting for its jobs to end\n";
  while (options.wait && absl::c_any_of(response.workers(), is_busy)) {
    if (farm.stop().Wait(absl::Seconds(1))) return absl::CancelledError("interrupted; the worker goes on draining");
    absl::StatusOr<v1::ListWorkersResponse> all = farm.client().ListWorkers();
    if (absl::IsUnavailable(all.status())) continue;
    RETURN_IF_ERROR(all.status());
    auto& workers = *all->mutable_workers();
    workers.erase(std::remove_if(workers.begin(), workers.end(),
                                 [&](const v1::Worker& worker) { return worker.name() != request.name(); }),
                  workers.end());
    if (!workers.empty()) response = *std::move(all);  // One that has left is not listed.
  }
  if (options.json) std::cout << Json(response);
  for (const v1::Worker& worker : response.workers()) {
    if (!options.json) std::cout << PrintableLine(worker.name() + " is " + WorkerState(worker)) << '\n';
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm
