#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

inline constexpr int64_t kMostTreeBytes = int64_t{4} << 30;

// Streams a source tree as a tar archive. Only names, contents, links and the executable bit count, so equal trees give
// equal bytes on every machine. What a build by hand leaves behind is left out. With a `ref`, the directory is a git
// repository and the tree is that of the ref.
//
// INVALID_ARGUMENT if it cannot be read or is over the limit.
absl::Status PackTree(const fs::path& directory, const std::string& ref, ByteSink sink);

// The SHA-256 of that archive.
absl::StatusOr<std::string> DigestTree(const fs::path& directory, const std::string& ref = "");

}  // namespace wheelfarm
