// What a sandbox can see.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/recipe/sandbox_paths.h"

namespace wheelfarm {

struct SandboxLayout {
  // Of the host's root only the system's programs and libraries are shown. Of another, all but its settings and homes.
  fs::path root = "/";
  // More of the host, shown read-only at the same paths.
  std::vector<fs::path> mounts;
  // Kept out of sight even where they lie under something that is shown.
  std::vector<fs::path> secrets;
  // Files and directories of the host, by the path that they take. They cover what the root or a mount has there.
  std::map<fs::path, fs::path> read_only;
  std::map<fs::path, fs::path> writable;
  // Device files of the host, at the same paths.
  std::vector<fs::path> devices;
  // For set-up commands: all of the root is shown, writable, to its root user. Never with the host's root.
  bool as_root = false;
  // Set for every command.
  std::map<std::string, std::string> environment;
  // Shell scripts for kProgramDirectory, by name.
  std::map<std::string, std::string> launchers;
  // A new directory on the host for all that the sandbox writes. The caller removes it.
  fs::path scratch;
  // The host's directory for kInputDirectory, if any.
  fs::path input;

  // Where kOutputDirectory is on the host. The sandbox cannot replace the directory itself.
  fs::path output() const { return scratch / "out"; }
  // Where a path under /build is on the host. Once a command has run, links may lead from there to anywhere.
  fs::path OnHost(const fs::path& path) const { return scratch / path.relative_path(); }
};

// Makes the scratch directory, and returns bubblewrap's arguments for the file system.
absl::StatusOr<std::vector<std::string>> PrepareFileSystem(const SandboxLayout& layout);

}  // namespace wheelfarm
