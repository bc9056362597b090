// The commands that end with a wheel: build, rebuild, retry, import and get.

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/progress_display.h"
#include "cli/rebuild.h"
#include "cli/render.h"
#include "cli/request_reader.h"
#include "cli/user_files.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {
namespace {

// Found out now, rather than after hours of building.
absl::StatusOr<fs::path> WritableDirectory(const std::string& name) {
  const fs::path directory = fs::absolute(name.empty() ? "." : name).lexically_normal();
  absl::Status status = MakeDirectories(directory);
  status.Update(TempFile::Create(directory).status());
  if (!status.ok()) return absl::InvalidArgumentError(absl::StrCat(status.message(), "; give -o a writable directory"));
  return directory;
}

absl::StatusOr<v1::Job> FollowToEnd(const FarmAccess& farm, v1::Job job) {
  const int64_t id = job.id();
  ProgressDisplay display;
  const absl::Status status = farm.FollowThroughOutages([&] {
    return farm.client().WatchJob(id, [&](const v1::Job& latest) {
      job = latest;
      if (farm.private_farm() != nullptr) RETURN_IF_ERROR(farm.private_farm()->CheckCanRun(job));
      display.Show(job);
      return absl::OkStatus();
    });
  });
  if (absl::IsCancelled(status) && farm.private_farm() == nullptr) {
    return absl::CancelledError(
        absl::StrCat("interrupted; job ", id, " goes on, and 'wheelfarm cancel ", id, "' stops it"));
  }
  RETURN_IF_ERROR(status);
  return job;
}

absl::StatusOr<v1::Job> SubmitAndFollow(const FarmAccess& farm,
                                        absl::FunctionRef<absl::StatusOr<v1::SubmitResponse>()> submit) {
  ASSIGN_OR_RETURN(v1::SubmitResponse response,
                   farm.private_farm() != nullptr ? farm.private_farm()->SubmitAndStaff(submit) : submit());
  if (response.has_meanwhile()) farm.DropPassingLinks(*response.mutable_meanwhile());
  if (response.job().has_end_time()) {
    AnnounceSubmission(response);
    return response.job();
  }
  ASSIGN_OR_RETURN(const v1::Job job, farm.client().GetJob(response.job().id()));
  if (farm.private_farm() != nullptr) RETURN_IF_ERROR(farm.private_farm()->CheckCanRun(job));
  AnnounceSubmission(response);
  return FollowToEnd(farm, job);
}

bool IsOffered(const v1::Wheel& wheel) {
  return wheel.state() != v1::Wheel::UNPROVEN && wheel.state() != v1::Wheel::YANKED;
}

absl::Status Download(const Options& options, const FarmAccess& farm, const fs::path& directory,
                      v1::Delivery& delivery) {
  const v1::Wheel& wheel = delivery.wheel();
  const fs::path path = directory / fs::path(wheel.filename()).filename();
  RETURN_IF_ERROR(farm.FollowThroughOutages([&] { return farm.client().DownloadWheel(wheel, path); }));
  delivery.set_path(path);
  if (options.provenance) {
    delivery.set_provenance_path(path.string() + ".provenance.json");
    RETURN_IF_ERROR(farm.client().DownloadProvenance(wheel, delivery.provenance_path()));
  }
  std::vector<std::string> words = RequirementsBeside(wheel);
  words.insert(words.begin(), {"pip", "install", WithExtra(path, wheel.extra())});
  if (wheel.pip_command().empty() && IsOffered(wheel)) delivery.set_pip_command(ShellCommand(words));
  return absl::OkStatus();
}

// Downloads the wheel if there is a directory for it, and prints the result, which ends with the pip line.
absl::Status Deliver(const Options& options, const FarmAccess& farm, v1::Delivery delivery, const fs::path& directory) {
  v1::Wheel& wheel = *delivery.mutable_wheel();
  farm.DropPassingLinks(wheel);
  delivery.set_pip_command(wheel.pip_command());
  // Only by its own name is a wheel handed out that is on no index.
  const bool is_held_back =
      delivery.has_job() && wheel.state() != v1::Wheel::PUBLISHED && wheel.state() != v1::Wheel::YANKED;
  if (!directory.empty() && !is_held_back) RETURN_IF_ERROR(Download(options, farm, directory, delivery));
  std::cerr << ReportLines(wheel.report());
  if (!wheel.caveats().empty()) std::cerr << "note: " << FormatCaveats(wheel) << '\n';
  if (options.json) std::cout << Json(delivery);
  if (is_held_back) {
    return absl::FailedPreconditionError(absl::StrCat(
        "wheel ", wheel.id(),
        wheel.state() == v1::Wheel::WITHHELD ? " is withheld until a worker with a GPU for it has checked it"
                                             : " is on no index",
        "; 'wheelfarm get ", wheel.id(), "' downloads it all the same"));
  }
  if (options.json) return absl::OkStatus();
  std::cout << PrintableLine(directory.empty() ? wheel.filename() : delivery.path()) << '\n';
  if (options.provenance && !directory.empty()) std::cout << PrintableLine(delivery.provenance_path()) << '\n';
  if (IsOffered(wheel))
    std::cout << PrintableLine(delivery.pip_command().empty() ? "wheelfarm get " + wheel.id() : delivery.pip_command())
              << '\n';
  return absl::OkStatus();
}

absl::Status Conclude(const Options& options, const FarmAccess& farm, const v1::Job& job, const fs::path& directory) {
  v1::Delivery delivery;
  *delivery.mutable_job() = job;
  farm.DropPassingLinks(*delivery.mutable_job());
  if (job.has_wheel()) {
    const std::string cache = job.attempts().empty() ? "" : CacheSummary(job.attempts().rbegin()->progress());
    std::cerr << "job " << job.id() << " succeeded" << (cache.empty() ? "" : "; ") << cache << '\n';
    *delivery.mutable_wheel() = job.wheel();
    return Deliver(options, farm, delivery, directory);
  }
  if (options.json) std::cout << Json(delivery);
  if (job.state() == v1::Job::SUCCEEDED) {
    if (!options.json)
      std::cout
          << (job.preflight()
                  ? "the preflight passed: the toolchain, configure, the downloads and Bazel's analysis all work\n"
                  : "the GPU check passed\n");
    return absl::OkStatus();
  }
  if (job.state() == v1::Job::CANCELLED) return absl::AbortedError(absl::StrCat("job ", job.id(), " was cancelled"));
  if (!job.attempts().empty()) std::cerr << ReportLines(job.attempts().rbegin()->report());
  std::cerr << DiagnosisText(job.diagnosis());
  if (job.has_kept_wheel()) std::cerr << "its wheel is kept, and 'wheelfarm get job-" << job.id() << "' downloads it\n";
  return absl::AbortedError(
      absl::StrCat("job ", job.id(), " failed: ", job.failure(), "; 'wheelfarm logs ", job.id(), "' shows the log"));
}

}  // namespace

absl::Status RunBuild(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const fs::path directory, WritableDirectory(options.output_directory));
  ASSIGN_OR_RETURN(const v1::SubmitRequest request, PrepareSubmission(options, farm));
  ASSIGN_OR_RETURN(const v1::Job job, SubmitAndFollow(farm, [&] { return farm.client().Submit(request); }));
  return Conclude(options, farm, job, directory);
}

absl::Status RunRebuild(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const fs::path directory, WritableDirectory(options.output_directory));
  ASSIGN_OR_RETURN(const auto submit, PrepareRebuild(options.subject, farm));
  ASSIGN_OR_RETURN(const v1::Job job, SubmitAndFollow(farm, submit));
  return Conclude(options, farm, job, directory);
}

absl::Status RunRetry(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const int64_t id, JobId(options));
  v1::RetryJobRequest request;
  request.set_job_id(id);
  request.set_force(options.force);
  ASSIGN_OR_RETURN(const v1::Asker::Priority priority, PriorityIn(options));
  request.set_priority(priority);
  if (farm.private_farm() != nullptr) {  // Its jobs end with the command.
    RETURN_IF_ERROR(farm.private_farm()->UseWorker());
    ASSIGN_OR_RETURN(const v1::Job job, SubmitAndFollow(farm, [&] { return farm.client().RetryJob(request); }));
    return Conclude(options, farm, job, /*directory=*/{});
  }
  ASSIGN_OR_RETURN(const v1::SubmitResponse response, farm.client().RetryJob(request));
  AnnounceSubmission(response);
  std::cout << (options.json ? Json(response) : std::to_string(response.job().id()) + "\n");
  return absl::OkStatus();
}

absl::Status RunImport(const Options& options, const FarmAccess& farm) {
  RETURN_IF_ERROR(CheckWheelFile(options.subject));
  ASSIGN_OR_RETURN(const v1::Request choices, RequestReader().Read(options.spec));
  v1::ImportRequest request;
  request.set_toolchain(choices.toolchain());
  request.set_isa(choices.isa());
  *request.mutable_native_isa() = choices.native_isa();
  RETURN_IF_ERROR(farm.client().Ping());  // A coordinator that was never there is not waited for.
  RETURN_IF_ERROR(farm.FollowThroughOutages([&] {
    ASSIGN_OR_RETURN(*request.mutable_sha256(), farm.client().Upload(options.subject));
    return absl::OkStatus();
  }));
  ASSIGN_OR_RETURN(const v1::Job job, SubmitAndFollow(farm, [&] { return farm.client().Import(request); }));
  return Conclude(options, farm, job, /*directory=*/{});
}

absl::StatusOr<fs::path> FileOrFarmsWheel(const std::string& name, const fs::path& scratch,
                                          const UserSettings& settings, const CancellationToken& stop) {
  if (PathExists(name) || !RE2::FullMatch(name, R"([0-9a-f]{12}|job-\d+)")) return name;
  ASSIGN_OR_RETURN(const FarmAccess farm, FarmAccess::Open(settings, stop));
  ASSIGN_OR_RETURN(const v1::Wheel wheel, farm.client().GetWheel(name));
  ASSIGN_OR_RETURN(const fs::path directory, WritableDirectory(scratch / name));
  const fs::path path = directory / fs::path(wheel.filename()).filename();
  RETURN_IF_ERROR(farm.FollowThroughOutages([&] { return farm.client().DownloadWheel(wheel, path); }));
  return path;
}

absl::Status RunGet(const Options& options, const FarmAccess& farm) {
  v1::Delivery delivery;
  ASSIGN_OR_RETURN(*delivery.mutable_wheel(), farm.client().GetWheel(PrintableLine(options.subject)));
  ASSIGN_OR_RETURN(const fs::path directory, WritableDirectory(options.output_directory));
  return Deliver(options, farm, delivery, directory);
}

}  // namespace wheelfarm
