#pragma once

#include <set>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// What Bazel's repository rules did in a fetch step, from its --experimental_workspace_rules_log_file.
struct FetchLog {
  // A log that is missing, damaged or cut short gives what could be read of it.
  static FetchLog Read(const fs::path& path);

  // The digests of the files that were asked of the repository cache.
  std::set<std::string> digests;
  // The repositories that went past that cache: they ran git, pip, curl or wget, or gave no checksum.
  std::set<std::string> uncached;
};

}  // namespace wheelfarm
