// Reads the files that a user names, in whichever encoding an editor saved them. Each error is INVALID_ARGUMENT, and
// names the file.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

// Returns the patch as CleanPatch normalises it.
absl::StatusOr<std::string> ReadPatch(const fs::path& path);

// Returns the requirements of a pip requirements file, each in canonical form.
absl::StatusOr<std::vector<std::string>> ReadRequirements(const fs::path& path);

// Returns OK if the file is within the size limit and is a well-formed wheel, as far as its metadata shows.
absl::Status CheckWheelFile(const fs::path& path);

// The versions of TensorFlow and Bazel that a source tree declares. Each is empty if the tree does not declare it.
struct SourceTreeInfo {
  std::string version;
  std::string bazel;
};

SourceTreeInfo ReadSourceTreeInfo(const fs::path& directory);

}  // namespace wheelfarm
