#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <set>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// The files that --source DIRECTORY stands for, in the form that PackTree takes.
struct LocalTree {
  // With a `ref`, checks that commit out into a scratch directory. Without one, uses the working tree, less the files
  // that git ignores. Returns INVALID_ARGUMENT if git fails, or if the files of a submodule would be missing.
  static absl::StatusOr<LocalTree> Open(const fs::path& directory, const std::string& ref);

  fs::path directory;
  // The paths to leave out, relative to `directory`.
  std::set<fs::path> ignored;
  // Owns the checkout of a ref.
  std::optional<ScratchDirectory> scratch;
};

}  // namespace wheelfarm
