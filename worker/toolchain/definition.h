// A toolchain as the worker's config names it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

struct ToolchainDefinition {
  std::string name;
  fs::path root = "/";
  // Paths within the root or the mounts. An empty one is looked for in the root's usual places.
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
  // Directories of the host, by part, to show under kPartDirectory. Each takes the place of that part's path above.
  std::map<std::string, fs::path> layers;
  // For a root that has several: the versions to look for first, by part.
  std::map<std::string, std::string> versions;
};

// Looks for a CUDA toolkit through nvcc on PATH, if the definition is on the host and there is no /usr/local/cuda.
ToolchainDefinition WithCudaFromPath(ToolchainDefinition definition);

// The mounts, and for a toolchain on the host the installations that its programs belong to.
std::vector<fs::path> MountsOf(const ToolchainDefinition& definition);

}  // namespace wheelfarm
