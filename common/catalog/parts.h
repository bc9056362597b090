// The parts that a toolchain can have.
#pragma once

#include <absl/algorithm/container.h>
#include <absl/strings/string_view.h>

#include <array>

namespace wheelfarm {

// Every worker has this toolchain, which is whatever is installed on the machine.
inline constexpr const char* kHostToolchain = "host";

// In a conda origin's packages, this prefix and a version name the glibc that the other packages must run on.
inline constexpr const char* kCondaGlibc = "__glibc=";

struct PartInfo {
  // The name of the part's field in v1::Toolchain.
  const char* name;
  const char* title;
  // The part can be added as a layer to a root that lacks it.
  bool is_layer;
};

inline constexpr std::array<PartInfo, 10> kParts = {{{"python", "Python", true},
                                                     {"bazel", "Bazel", true},
                                                     {"gcc", "gcc", true},
                                                     {"clang", "clang", true},
                                                     {"cuda", "CUDA", true},
                                                     {"cudnn", "cuDNN", true},
                                                     {"nccl", "NCCL", true},
                                                     {"tensorrt", "TensorRT", true},
                                                     {"mpi", "MPI", true},
                                                     {"glibc", "glibc", false}}};

// Returns null if no part has that name.
inline const PartInfo* FindPart(absl::string_view name) {
  const auto* found = absl::c_find_if(kParts, [&](const PartInfo& part) { return part.name == name; });
  return found == kParts.end() ? nullptr : found;
}

// The values of Layer.part besides the names in kParts.
namespace layer_part {
inline constexpr const char* kRoot = "root";
inline constexpr const char* kSource = "source";
// One file of Bazel's repository cache.
inline constexpr const char* kDownload = "download";
// What a build downloaded without going through that cache.
inline constexpr const char* kFetched = "fetched";
// The Python packages that a wheel requires.
inline constexpr const char* kDependencies = "dependencies";
}  // namespace layer_part

}  // namespace wheelfarm
