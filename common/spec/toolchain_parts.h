// Works out which toolchain parts a build needs, which of them a toolchain lacks, and where they come from.
#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <vector>

#include "common/catalog/parts.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

inline bool IsCompiler(absl::string_view part) { return part == "gcc" || part == "clang"; }

// Returns whether the part is built for one CUDA version, so that a root's copy works only with the root's own CUDA.
inline bool DependsOnCudaVersion(absl::string_view part) {
  return part == "cudnn" || part == "nccl" || part == "tensorrt";
}

// Returns text such as "CUDA 9.2" or "the root".
std::string PartTitle(absl::string_view part, absl::string_view version = "");

// For these two, `part` must be a name in kParts.
const std::string& VersionOf(const v1::Toolchain& toolchain, const std::string& part);
void SetVersion(v1::Toolchain& toolchain, const std::string& part, const std::string& version);

// Returns text such as "host: Python 3.11.2, gcc 12.2.0".
std::string FormatToolchain(const v1::Toolchain& toolchain);

struct RequiredPart {
  std::string part;
  // A version prefix, or empty for any version.
  std::string version;
  // A VersionRange that the version must also be in, or empty.
  std::string limits;

  bool IsMetBy(const std::string& installed) const;
};

// Returns the parts that the toolchain must have, which exclude what Bazel downloads for itself.
std::vector<RequiredPart> RequiredParts(const v1::Spec& spec, const v1::Needs& needs);

struct MissingPart {
  std::string part;
  // Text such as "no CUDA 9.2" or "Bazel 4.2.3 instead of 6.5.0".
  std::string description;
};

std::vector<MissingPart> MissingParts(const v1::Spec& spec, const v1::Needs& needs, const v1::Toolchain& toolchain);
std::string FormatMissingParts(const std::vector<MissingPart>& missing);

// Returns null if the supply has no layer for that part.
const v1::Layer* FindLayer(const v1::Supply& supply, absl::string_view part);

// Returns whether an entry of a parts folder, whose name gives `version` and perhaps `cuda`, can provide the wanted
// version. The name may give fewer parts of the version than are wanted, and the worker then checks the rest.
bool FolderEntryMatches(absl::string_view version, absl::string_view cuda, absl::string_view wanted_version,
                        absl::string_view wanted_cuda);

// Returns whether conda-forge is the layer's only origin.
inline bool NeedsMicromamba(const v1::Layer& layer) {
  return layer.origins_size() == 1 && layer.origins(0).has_conda();
}

std::string FormatOrigin(const v1::Origin& origin);

// Returns advice such as "put it in a worker's parts folder as nccl-2.2.12".
std::string FormatSupplyHint(const v1::Layer& layer);

// Says where each part of `needs.supply` comes from.
std::vector<v1::PlannedPart> PlannedParts(const v1::Spec& spec, const v1::Needs& needs);

}  // namespace wheelfarm
