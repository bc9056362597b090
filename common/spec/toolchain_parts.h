// The parts of a toolchain: which a build needs, which one lacks, and where they come from.
#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <vector>

#include "common/catalog/parts.h"
#include "wheelfarm/v1/plan.pb.h"

namespace wheelfarm {

inline bool IsCompiler(absl::string_view part) { return part == "gcc" || part == "clang"; }

// A root's own copy of such a library is of no use with another CUDA than the root's.
inline bool GoesWithCuda(absl::string_view part) { return part == "cudnn" || part == "nccl" || part == "tensorrt"; }

// "CUDA 9.2", "the root".
std::string PartTitle(absl::string_view part, absl::string_view version = "");

// `part` is one of kParts.
const std::string& VersionOf(const v1::Toolchain& toolchain, const std::string& part);
void SetVersion(v1::Toolchain& toolchain, const std::string& part, const std::string& version);

// "host: Python 3.11.2, gcc 12.2.0".
std::string FormatToolchain(const v1::Toolchain& toolchain);

struct WantedPart {
  std::string part;
  // A prefix, or empty for any version.
  std::string version;
  // A range that it must also be in, or empty.
  std::string limits;

  bool IsMetBy(const std::string& has) const;
};

// What Bazel downloads for itself is not among them.
std::vector<WantedPart> WantedParts(const v1::Spec& spec, const v1::Needs& needs);

struct MissingPart {
  std::string part;
  // "no CUDA 9.2", "Bazel 4.2.3 instead of 6.5.0".
  std::string words;
};

std::vector<MissingPart> MissingParts(const v1::Spec& spec, const v1::Needs& needs, const v1::Toolchain& toolchain);
std::string FormatMissingParts(const std::vector<MissingPart>& gaps);

// Null if there is none.
const v1::Layer* FindLayer(const v1::Supply& supply, absl::string_view part);

// Whether an entry of a parts folder, whose name gives `version` and perhaps `cuda`, will do. A name may give fewer
// parts of a version than are wanted, and the worker checks the rest.
bool EntryServes(absl::string_view version, absl::string_view cuda, absl::string_view wanted_version,
                 absl::string_view wanted_cuda);

// Whether conda-forge is its only origin.
inline bool NeedsMicromamba(const v1::Layer& layer) {
  return layer.origins_size() == 1 && layer.origins(0).has_conda();
}

std::string FormatOrigin(const v1::Origin& origin);

// "put it in a worker's parts folder as nccl-2.2.12".
std::string HowToSupply(const v1::Layer& layer);

// Where each part of `needs.supply` comes from.
std::vector<v1::PlannedPart> PlannedParts(const v1::Spec& spec, const v1::Needs& needs);

}  // namespace wheelfarm
