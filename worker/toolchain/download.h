// Getting a part's files from its maker, or from a mirror.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "worker/attempt_context.h"

namespace wheelfarm {

struct Downloaded {
  // The copy that was used.
  std::string url;
  std::vector<fs::path> files;
};

// Puts the file, or the archives that a manifest names, into `directory`. Each has passed its checksum. A build
// failure says what was wrong with every copy.
absl::StatusOr<Downloaded> DownloadPart(const AttemptContext& context, const v1::Origin::Download& download,
                                        const fs::path& directory);

// Whether the URL's server answers at all, by the route that a download would take.
absl::Status TryToReach(const std::string& url, const WorkerConfig& config);

// The archives for Linux on x86-64 of those components that one of NVIDIA's manifests has, by paths relative to it.
// Where a component has one for each CUDA, `cuda` chooses.
absl::StatusOr<std::vector<v1::Origin::Download>> ArchivesInManifest(const std::string& json,
                                                                     const v1::Origin::Download& manifest,
                                                                     const std::string& cuda);

}  // namespace wheelfarm
