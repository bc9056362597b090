// The file system and environment that a sandbox sees.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/recipe/sandbox_paths.h"

namespace wheelfarm {

struct SandboxLayout {
  // From the host's root, only the system's programs and libraries are mounted. From any other root, everything is
  // mounted except its settings and home directories.
  fs::path root = "/";
  // More paths of the host, which are mounted read-only at the same paths.
  std::vector<fs::path> mounts;
  // These paths are hidden even where they lie under a mount.
  std::vector<fs::path> secrets;
  // These map a path in the sandbox to a file or directory of the host. They cover what the root or a mount has there.
  std::map<fs::path, fs::path> read_only;
  std::map<fs::path, fs::path> writable;
  // Device files of the host, which are mounted at the same paths.
  std::vector<fs::path> devices;
  // Mounts the whole root writable, and runs commands as its root user. This is for set-up commands, and must never be
  // used with the host's root.
  bool as_root = false;
  // These variables are set for every command.
  std::map<std::string, std::string> environment;
  // Shell scripts for kProgramDirectory, by name.
  std::map<std::string, std::string> launchers;
  // A new directory on the host for all that the sandbox writes. The caller removes it.
  fs::path scratch;
  // The host's directory for kInputDirectory, if any.
  fs::path input;

  // Returns where kOutputDirectory is on the host. The sandbox cannot replace the directory itself.
  fs::path output() const { return scratch / "out"; }
  // Returns where a path under /build is on the host. Once a command has run, links there may lead anywhere.
  fs::path OnHost(const fs::path& path) const { return scratch / path.relative_path(); }
};

// Makes the scratch directory, and returns bubblewrap's arguments for the file system.
absl::StatusOr<std::vector<std::string>> PrepareFileSystem(const SandboxLayout& layout);

}  // namespace wheelfarm
