// A toolchain as the worker's config defines it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

struct ToolchainDefinition {
  std::string name;
  fs::path root = "/";
  // These paths are within the root or the mounts. If one is empty, the root's usual places are searched.
  fs::path python;
  fs::path bazel;
  fs::path gcc;
  fs::path clang;
  fs::path cuda;
  fs::path cudnn;
  fs::path nccl;
  fs::path tensorrt;
  fs::path mpi;
  std::vector<fs::path> mounts;
  // The host's directories to mount under kPartDirectory, by part. Each replaces that part's path above.
  std::map<std::string, fs::path> layers;
  // The preferred version of each part, for a root that has several.
  std::map<std::string, std::string> versions;
};

// Looks for a CUDA toolkit through nvcc on PATH, if the definition is on the host and there is no /usr/local/cuda.
ToolchainDefinition WithCudaFromPath(ToolchainDefinition definition);

// Returns the definition's mounts and, for a toolchain on the host, the installations that its programs belong to.
std::vector<fs::path> MountsOf(const ToolchainDefinition& definition);

}  // namespace wheelfarm
