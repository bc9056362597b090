#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <set>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// The files that --source DIRECTORY stands for, as PackTree takes them.
struct LocalTree {
  // With a `ref`, that commit is checked out into a scratch directory. Without one, what git ignores is left out.
  // INVALID_ARGUMENT if git cannot tell, or if the files of a submodule would be missing.
  static absl::StatusOr<LocalTree> Open(const fs::path& directory, const std::string& ref);

  fs::path directory;
  std::set<fs::path> ignored;
  std::optional<ScratchDirectory> scratch;
};

}  // namespace wheelfarm
