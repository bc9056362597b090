// Downloads the files of a toolchain's part from its vendor or from a mirror.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "wheelfarm/v1/toolchain.pb.h"
#include "worker/config/config.h"
#include "worker/task/task.h"

namespace wheelfarm {

struct Downloaded {
  // The URL that worked.
  std::string url;
  std::vector<fs::path> files;
};

// Downloads the file, or the archives for `cuda` that a manifest names, into `directory`. Each has passed its checksum.
// If no URL works, returns a build failure that says what was wrong with each.
absl::StatusOr<Downloaded> DownloadPart(const v1::Origin::Download& download, const std::string& cuda,
                                        const fs::path& directory, const WorkerConfig& config, const TaskControl& task);

// Repeats `download` after each transient error, with about 90 seconds of pauses in all, and logs each retry. If the
// error persists, the result is a build failure with the cause kServerFault.
absl::Status RetryDownload(const TaskControl& task, absl::FunctionRef<absl::Status()> download);

// Returns one build failure for several failed ways to get a file. It has those of their causes that concern downloads.
absl::Status CombineDownloadFailures(const std::vector<absl::Status>& failures);

// Returns OK if the URL's server answers at all, by the route that a download would take.
absl::Status TryToReach(const std::string& url, const WorkerConfig& config);

// Returns the Linux x86-64 archives of those components that one of NVIDIA's manifests has, with paths relative to the
// manifest. Where a component has an archive for each version of CUDA, `cuda` chooses.
absl::StatusOr<std::vector<v1::Origin::Download>> ArchivesInManifest(const std::string& json,
                                                                     const v1::Origin::Download& manifest,
                                                                     const std::string& cuda);

}  // namespace wheelfarm
