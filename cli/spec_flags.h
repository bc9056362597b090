// The flags of a SPEC, for the command line and for matrix files.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

namespace wheelfarm {

// A SPEC as it was typed: each flag's values, under its name without the dashes.
using SpecFlags = std::map<std::string, std::vector<std::string>>;

struct SpecFlag {
  enum Kind {
    kSingle,
    // One value that lists things. Several values are joined.
    kList,
    kRepeated,
  };

  const char* name;
  Kind kind;
  // Listings take it as a filter.
  bool filters;
  const char* value_name;
  const char* help;
};

// --sample, which has no value, is the only other.
inline constexpr auto kSpecFlags = std::to_array<SpecFlag>({
    {"tf", SpecFlag::kSingle, true, "VERSION", "The TensorFlow series or release, such as 2.15 or 2.8.1"},
    {"cuda", SpecFlag::kSingle, true, "VERSION|none", "The CUDA toolkit, such as 11.2 or cu118"},
    {"cudnn", SpecFlag::kSingle, true, "VERSION", "The cuDNN version, such as 8.1 or just 8"},
    {"nccl", SpecFlag::kSingle, true, "VERSION|none", "An installed NCCL to use, such as 2.2.12"},
    {"caps", SpecFlag::kList, true, "LIST", "Compute capabilities or GPUs, such as 7.5,8.6 or \"RTX 4090\""},
    {"isa", SpecFlag::kList, true, "LIST", "CPU features, such as avx2,fma or x86-64-v3 or native"},
    {"python", SpecFlag::kSingle, true, "VERSION", "The Python version, such as 3.10"},
    {"bazel", SpecFlag::kSingle, true, "VERSION", "The Bazel version, such as 4.2.1 or just 4"},
    {"compiler", SpecFlag::kSingle, true, "NAME", "gcc or clang, with a version if it matters, such as gcc-9"},
    {"glibc", SpecFlag::kSingle, true, "VERSION", "The oldest glibc that the wheel must run on, such as 2.31"},
    {"toolchain", SpecFlag::kSingle, true, "NAME",
     "A toolchain from the catalog or from a worker's config, such as ubuntu-22.04"},
    {"for", SpecFlag::kRepeated, false, "this-machine|PROFILE", "A machine that the wheel must run on"},
    {"config", SpecFlag::kRepeated, false, "NAME", "A named Bazel config, such as mkl"},
    {"feature", SpecFlag::kRepeated, false, "NAME=on|off", "A feature switch, such as xla=off"},
    {"bazel-flag", SpecFlag::kRepeated, false, "FLAG", "One more flag for Bazel, such as --bazel-flag=--copt=-O3"},
    {"source", SpecFlag::kSingle, false, "URL|DIR|NAME", "A fork, a local tree, or a project in the catalog"},
    {"ref", SpecFlag::kSingle, false, "REF", "A branch, tag or commit; the job keeps the commit that it names now"},
    {"patch", SpecFlag::kRepeated, false, "FILE", "A diff to apply to the source"},
    {"toolchain-patch", SpecFlag::kRepeated, false, "FILE", "A diff to apply to copies of the toolchain's files"},
    {"pip", SpecFlag::kRepeated, false, "REQUIREMENT|FILE",
     "A pip requirement for the build and for the wheel's pip line, such as 'numpy<2'"},
});

}  // namespace wheelfarm
