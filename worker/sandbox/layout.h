// What a sandbox can see. Its own paths are the same on every worker, since they enter Bazel's cache keys.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

// Writable.
inline constexpr const char* kWorkDirectory = "/build/src";
inline constexpr const char* kHomeDirectory = "/build/home";
inline constexpr const char* kOutputDirectory = "/out";
// Read-only.
inline constexpr const char* kProgramDirectory = "/wheelfarm/bin";
inline constexpr const char* kInputDirectory = "/wheelfarm/input";
inline constexpr const char* kScriptDirectory = "/wheelfarm/scripts";
inline constexpr const char* kRunnerPath = "/wheelfarm/runner";

struct SandboxLayout {
  // Of the host's root only the system's programs and libraries are shown. Of another, all but its settings and homes.
  fs::path root = "/";
  // More of the host, shown read-only at the same paths.
  std::vector<fs::path> mounts;
  // Kept out of sight even where they lie under something that is shown.
  std::vector<fs::path> secrets;
  // Shell scripts for kProgramDirectory, by name.
  std::map<std::string, std::string> launchers;
  // A new directory on the host for all that the sandbox writes. The caller removes it.
  fs::path scratch;
  // The host's directory for kInputDirectory, if any.
  fs::path input;

  // Where kOutputDirectory is on the host. The sandbox cannot replace the directory itself.
  fs::path output() const { return scratch / "out"; }
};

// Makes the scratch directory, and returns bubblewrap's arguments for the file system.
absl::StatusOr<std::vector<std::string>> PrepareFileSystem(const SandboxLayout& layout);

}  // namespace wheelfarm
