// The flags that describe a build request. The command line and matrix files accept the same ones.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

namespace wheelfarm {

// A request as the user typed it: the values of each flag, under the flag's name without its dashes.
using RequestArgs = std::map<std::string, std::vector<std::string>>;

// The definition of one flag.
struct RequestFlag {
  enum Kind {
    // The flag takes one value.
    kSingle,
    // The flag's value is a list. Several values are joined into one list.
    kList,
    // The flag may be given several times, and each value stays separate.
    kRepeated,
  };

  const char* name;
  Kind kind;
  // Whether `jobs` and `wheels` accept the flag as a filter.
  bool is_filter;
  const char* value_name;
  const char* help;
};

// Every request flag except --sample, which takes no value.
inline constexpr auto kRequestFlags = std::to_array<RequestFlag>({
    {"tf", RequestFlag::kSingle, true, "VERSION",
     "A series or release, such as 2.15 or 2.8.1; or latest or a range, for the newest that can work"},
    {"cuda", RequestFlag::kSingle, true, "VERSION|none", "The CUDA toolkit, such as 11.2 or cu118"},
    {"cudnn", RequestFlag::kSingle, true, "VERSION", "The cuDNN version, such as 8.1 or just 8"},
    {"nccl", RequestFlag::kSingle, true, "VERSION|none", "An installed NCCL to use, such as 2.2.12"},
    {"caps", RequestFlag::kList, true, "LIST", "Compute capabilities or GPUs, such as 7.5,8.6 or \"RTX 4090\""},
    {"isa", RequestFlag::kList, true, "LIST", "CPU features, such as avx2,fma or x86-64-v3 or native"},
    {"python", RequestFlag::kSingle, true, "VERSION", "The Python version, such as 3.10"},
    {"bazel", RequestFlag::kSingle, true, "VERSION", "The Bazel version, such as 4.2.1 or just 4"},
    {"compiler", RequestFlag::kSingle, true, "NAME", "gcc or clang, with a version if it matters, such as gcc-9"},
    {"glibc", RequestFlag::kSingle, true, "VERSION", "The oldest glibc that the wheel must run on, such as 2.31"},
    {"toolchain", RequestFlag::kSingle, true, "NAME",
     "A toolchain from the catalog or from a worker's config, such as ubuntu-22.04"},
    {"for", RequestFlag::kRepeated, false, "MACHINE",
     "A machine that the wheel must run on: this-machine, a name or a profile"},
    {"config", RequestFlag::kRepeated, false, "NAME", "A named Bazel config, such as mkl"},
    {"feature", RequestFlag::kRepeated, false, "NAME=on|off", "A feature switch, such as xla=off"},
    {"bazel-flag", RequestFlag::kRepeated, false, "FLAG", "One more flag for Bazel, such as --bazel-flag=--copt=-O3"},
    {"source", RequestFlag::kSingle, false, "URL|DIR|NAME", "A fork, a local tree, or a project in the catalog"},
    {"ref", RequestFlag::kSingle, false, "REF", "A branch, tag or commit; the job keeps the commit that it names now"},
    {"patch", RequestFlag::kRepeated, false, "FILE", "A diff to apply to the source"},
    {"toolchain-patch", RequestFlag::kRepeated, false, "FILE", "A diff to apply to copies of the toolchain's files"},
    {"pip", RequestFlag::kRepeated, false, "REQUIREMENT|FILE",
     "A pip requirement for the build and for the wheel's pip line, such as 'numpy<2'"},
});

}  // namespace wheelfarm
