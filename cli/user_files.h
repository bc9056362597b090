// Files that a request names, as people really save them. Errors are INVALID_ARGUMENT and name the file.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

// As CleanPatch leaves it.
absl::StatusOr<std::string> ReadPatch(const fs::path& path);

absl::StatusOr<std::vector<std::string>> ReadRequirements(const fs::path& path);

// OK if it is a well-formed wheel, as far as its metadata shows, and within the limit on size.
absl::Status CheckWheelFile(const fs::path& path);

// What a source tree says of itself; empty where it is silent.
struct TreeFacts {
  std::string version;
  std::string bazel;
};

TreeFacts ReadTreeFacts(const fs::path& directory);

}  // namespace wheelfarm
