// Hands the user the result of a job: downloads its wheel and prints the pip command, or explains why it failed.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "cli/output/result_printer.h"
#include "cli/workflow/farm_session.h"

namespace wheelfarm {

struct DownloadOptions {
  // An empty name means the current directory.
  std::string directory;
  bool with_provenance = false;
};

// Creates the directory, checks that it is writable, and returns the options with its absolute path. Call it before
// submitting, so that a bad directory is not found after hours of building.
absl::StatusOr<DownloadOptions> PrepareDownload(DownloadOptions options);

// Downloads a wheel, even one that is on no index, and prints its path and its pip command.
absl::Status DeliverWheel(const v1::Wheel& wheel, const DownloadOptions& download, const FarmSession& farm,
                          const ResultPrinter& printer);

// Prints the result of a job that has ended, and with `download` also downloads its wheel. Returns ABORTED if the job
// failed or was cancelled, and FAILED_PRECONDITION if its wheel is on no index.
absl::Status DeliverJobResult(const v1::Job& job, const std::optional<DownloadOptions>& download,
                              const FarmSession& farm, const ResultPrinter& printer);

// Returns `name` as a path, unless no such file exists and the name is a wheel's id or job-N. In that case, opens a
// session, downloads that wheel to a directory under `scratch`, and returns its path.
absl::StatusOr<fs::path> FindOrDownloadWheel(const std::string& name, const fs::path& scratch,
                                             const UserSettings& settings, const CancellationToken& stop);

}  // namespace wheelfarm
