#pragma once

#include <absl/status/statusor.h>

#include <set>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

inline constexpr int64_t kMaxTreeBytes = int64_t{4} << 30;

// Streams a source tree as a tar archive. Only names, contents, links and the executable bit count, so equal trees give
// equal bytes on every machine. What a build by hand leaves behind is left out, and so is each of `ignored`, whose
// paths start at the tree's top.
//
// INVALID_ARGUMENT if it cannot be read, is over the limit, or has a link that leads out of it.
absl::Status PackTree(const fs::path& directory, const std::set<fs::path>& ignored, ByteSink sink);

// The SHA-256 of that archive.
absl::StatusOr<std::string> DigestTree(const fs::path& directory, const std::set<fs::path>& ignored = {});

}  // namespace wheelfarm
