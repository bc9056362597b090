// A toolchain as the worker's config names it.
#pragma once

#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

// The toolchain that every worker has: what is installed on the machine.
inline constexpr const char* kHostToolchain = "host";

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
};

// Looks for a CUDA toolkit through nvcc on PATH, if the definition is on the host and there is no /usr/local/cuda.
ToolchainDefinition WithCudaFromPath(ToolchainDefinition definition);

// The mounts, and for a toolchain on the host the installations that its programs belong to.
std::vector<fs::path> MountsOf(const ToolchainDefinition& definition);

// The conda environment whose bin/ holds the program, or empty.
fs::path CondaPrefixOf(const fs::path& program);

}  // namespace wheelfarm
