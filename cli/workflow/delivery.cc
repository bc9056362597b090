#include "cli/workflow/delivery.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <iostream>
#include <vector>

#include "cli/output/format_farm.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/format/format.h"
#include "common/spec/job_kind.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {
namespace {

bool ShouldSuggestInstall(const v1::Wheel& wheel) {
  return wheel.state() != v1::Wheel::UNPROVEN && wheel.state() != v1::Wheel::YANKED;
}

absl::Status DownloadFiles(const DownloadOptions& options, const FarmSession& farm, v1::Delivery& delivery) {
  const v1::Wheel& wheel = delivery.wheel();
  ASSIGN_OR_RETURN(const fs::path path, farm.DownloadWheel(wheel, options.directory));
  delivery.set_path(path);
  if (options.with_provenance) {
    delivery.set_provenance_path(path.string() + ".provenance.json");
    RETURN_IF_ERROR(farm.client().DownloadProvenance(wheel, delivery.provenance_path()));
  }
  std::vector<std::string> words = ExtraPipArguments(wheel);
  words.insert(words.begin(), {"pip", "install", WithExtra(path, wheel.extra())});
  if (!wheel.pip_command().empty() || !ShouldSuggestInstall(wheel)) return absl::OkStatus();
  delivery.set_pip_command(ShellCommand(words));
  delivery.set_uv_command("uv " + delivery.pip_command());
  return absl::OkStatus();
}

// The pip command is the last line, where a script can find it.
std::string FormatDelivery(const v1::Delivery& delivery) {
  const v1::Wheel& wheel = delivery.wheel();
  std::string text = PrintableLine(delivery.path().empty() ? wheel.filename() : delivery.path()) + "\n";
  if (!delivery.provenance_path().empty()) text += PrintableLine(delivery.provenance_path()) + "\n";
  if (!ShouldSuggestInstall(wheel)) return text;
  return absl::StrCat(
      text, delivery.pip_command().empty() ? FormatInstallCommand(wheel) : PrintableLine(delivery.pip_command()), "\n");
}

absl::Status Deliver(v1::Delivery delivery, const std::optional<DownloadOptions>& download, const FarmSession& farm,
                     const ResultPrinter& printer) {
  v1::Wheel& wheel = *delivery.mutable_wheel();
  if (!farm.is_private()) delivery.set_uv_command(farm.UvCommandFor(wheel.pip_command()));
  farm.AdaptInstallLine(wheel);
  delivery.set_pip_command(wheel.pip_command());
  // A wheel that is on no index is handed out only to a user who asks for it by name.
  const bool is_withheld =
      delivery.has_job() && wheel.state() != v1::Wheel::PUBLISHED && wheel.state() != v1::Wheel::YANKED;
  if (download && !is_withheld) RETURN_IF_ERROR(DownloadFiles(*download, farm, delivery));
  std::cerr << FormatCheckTable(wheel.report());
  if (!wheel.caveats().empty()) std::cerr << "note: " << FormatCaveats(wheel) << '\n';
  if (ShouldSuggestInstall(wheel) && !delivery.uv_command().empty() && !delivery.uv_command().starts_with("uv "))
    std::cerr << "with uv: " << PrintableLine(delivery.uv_command()) << '\n';
  printer.Print(delivery, is_withheld ? "" : FormatDelivery(delivery));
  if (!is_withheld) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("wheel ", wheel.id(),
                                                    wheel.state() == v1::Wheel::WITHHELD
                                                        ? " is withheld until a worker with a GPU for it has checked it"
                                                        : " is on no index",
                                                    "; 'wheelfarm get ", wheel.id(), "' downloads it all the same"));
}

}  // namespace

absl::StatusOr<DownloadOptions> PrepareDownload(DownloadOptions options) {
  options.directory = fs::absolute(options.directory.empty() ? "." : options.directory).lexically_normal();
  absl::Status status = MakeDirectories(options.directory);
  status.Update(TempFile::Create(options.directory).status());
  if (!status.ok()) return absl::InvalidArgumentError(absl::StrCat(status.message(), "; give -o a writable directory"));
  return options;
}

absl::Status DeliverWheel(const v1::Wheel& wheel, const DownloadOptions& download, const FarmSession& farm,
                          const ResultPrinter& printer) {
  v1::Delivery delivery;
  *delivery.mutable_wheel() = wheel;
  return Deliver(std::move(delivery), download, farm, printer);
}

absl::Status DeliverJobResult(const v1::Job& job, const std::optional<DownloadOptions>& download,
                              const FarmSession& farm, const ResultPrinter& printer) {
  v1::Delivery delivery;
  *delivery.mutable_job() = job;
  farm.AdaptInstallLine(*delivery.mutable_job());
  if (job.has_wheel()) {
    const std::string cache = job.attempts().empty() ? "" : FormatCacheHits(job.attempts().rbegin()->progress());
    std::cerr << "job " << job.id() << " succeeded" << (cache.empty() ? "" : "; ") << cache << '\n';
    *delivery.mutable_wheel() = job.wheel();
    return Deliver(std::move(delivery), download, farm, printer);
  }
  if (job.state() == v1::Job::SUCCEEDED) {
    printer.Print(delivery,
                  KindOf(job) == JobKind::kPreflight
                      ? "the preflight passed: the toolchain, configure, the downloads and Bazel's analysis all work\n"
                      : "the GPU check passed\n");
    return absl::OkStatus();
  }
  printer.Print(delivery);
  if (job.state() == v1::Job::CANCELLED) return absl::AbortedError(absl::StrCat("job ", job.id(), " was cancelled"));
  if (!job.attempts().empty()) std::cerr << FormatCheckTable(job.attempts().rbegin()->report());
  std::cerr << FormatDiagnosis(job.diagnosis());
  if (job.has_kept_wheel()) std::cerr << "its wheel is kept, and 'wheelfarm get job-" << job.id() << "' downloads it\n";
  return absl::AbortedError(
      absl::StrCat("job ", job.id(), " failed: ", job.failure(), "; 'wheelfarm logs ", job.id(), "' shows the log"));
}

absl::StatusOr<fs::path> FindOrDownloadWheel(const std::string& name, const fs::path& scratch,
                                             const UserSettings& settings, const CancellationToken& stop) {
  if (PathExists(name) || !RE2::FullMatch(name, R"([0-9a-f]{12}|job-\d+)")) return name;
  ASSIGN_OR_RETURN(const FarmSession farm, FarmSession::Open(settings, stop));
  ASSIGN_OR_RETURN(const v1::Wheel wheel, farm.client().GetWheel(name));
  ASSIGN_OR_RETURN(const DownloadOptions download, PrepareDownload({.directory = scratch / name}));
  return farm.DownloadWheel(wheel, download.directory);
}

}  // namespace wheelfarm
