// Packs a source tree into a reproducible archive, whose digest identifies the tree.
#pragma once

#include <absl/status/statusor.h>

#include <set>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

inline constexpr int64_t kMaxTreeBytes = int64_t{4} << 30;

// Streams a source tree as a tar archive. Only names, contents, links and the executable bit are recorded, so equal
// trees give equal bytes on every machine. The archive omits what a manual build leaves behind, and each path in
// `ignored`, which is relative to the top of the tree.
//
// Returns INVALID_ARGUMENT if the tree cannot be read, is over kMaxTreeBytes, or has a link that leads out of it.
absl::Status PackTree(const fs::path& directory, const std::set<fs::path>& ignored, ByteSink sink);

// Returns the SHA-256 of the archive that PackTree would make.
absl::StatusOr<std::string> DigestTree(const fs::path& directory, const std::set<fs::path>& ignored = {});

}  // namespace wheelfarm
