#include "worker/config/toolchain_definition.h"

#include "common/base/process.h"

namespace wheelfarm {
namespace {

fs::path RealPath(const fs::path& path) {
  std::error_code error;
  return fs::weakly_canonical(path, error);
}

// Returns PREFIX for PREFIX/bin/program, or just the program if PREFIX would expose far more than its own files.
fs::path InstallationOf(const fs::path& program) {
  fs::path prefix = program.parent_path().parent_path();
  const fs::path home = GetEnv("HOME");
  const bool too_wide = prefix == "/" || IsWithin(home, prefix) || prefix == home / ".local";
  if (program.parent_path().filename() != "bin" || too_wide) return program;
  return prefix;
}

}  // namespace

ToolchainDefinition WithCudaFromPath(ToolchainDefinition definition) {
  if (definition.root != "/" || !definition.cuda.empty() || PathExists("/usr/local/cuda/bin/nvcc")) return definition;
  const fs::path nvcc = RealPath(FindProgram("nvcc"));
  if (!nvcc.empty() && InstallationOf(nvcc) != nvcc) definition.cuda = InstallationOf(nvcc);
  return definition;
}

std::vector<fs::path> MountsOf(const ToolchainDefinition& definition) {
  std::vector<fs::path> mounts = definition.mounts;
  if (definition.root != "/") return mounts;
  const auto add = [&](const fs::path& path, auto extent) {
    if (path.empty() || !PathExists(path)) return;
    mounts.push_back(extent(path));
    mounts.push_back(extent(RealPath(path)));
  };
  for (const fs::path& program : {definition.python, definition.bazel, definition.gcc, definition.clang})
    add(program, InstallationOf);
  for (const fs::path& directory : {definition.cuda.empty() ? "/usr/local/cuda" : definition.cuda, definition.cudnn,
                                    definition.nccl, definition.tensorrt, definition.mpi}) {
    add(directory, [](const fs::path& whole) { return whole; });
  }
  return mounts;
}

}  // namespace wheelfarm
