// From what a person typed to one spelling of it.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/catalog/capability.h"
#include "common/catalog/catalog.h"
#include "wheelfarm/v1/request.pb.h"

namespace wheelfarm {

// What the machines of --for have in common. A name is empty if there is no such machine.
struct Targets {
  // One that is not Linux on x86-64.
  std::string foreign_name;
  std::string foreign_platform;
  std::string gpuless_name;
  std::string oldest_driver_name;
  std::string oldest_driver;
  std::string oldest_glibc;
  // Of their GPUs, ascending.
  std::vector<int> caps;
  // Ascending, each once.
  std::vector<std::string> pythons;
  // For each CPU feature that some machine lacks, one such machine.
  std::map<std::string, std::string> name_by_lacking_feature;
  // Those that all have.
  std::vector<std::string> isa;
};

// Where the source differs from the catalog's release.
struct SourceRequest {
  std::string url;
  std::string ref;
  std::string tree_sha256;
  std::vector<std::string> patches;

  // The ref is the project's own tag for a release candidate, which has its release's limits.
  bool is_candidate = false;

  bool MayLiftLimits() const { return is_candidate ? !patches.empty() : IsCustom(); }
  bool IsCustom() const { return !url.empty() || !ref.empty() || !tree_sha256.empty() || !patches.empty(); }
};

// Still partial: an empty or absent field was not given. A version may be a prefix.
struct ParsedRequest {
  // With those of "native", whatever the compiler.
  std::vector<std::string> AllIsa(const Catalog& catalog) const;

  // In the catalog.
  std::string project;
  std::string tf;
  // Something in it is only for a CUDA build.
  bool wants_gpu = false;
  // Present and empty for "none".
  std::optional<std::string> cuda;
  std::string cudnn;
  std::string nccl;
  // Ascending, each number once.
  std::vector<Capability> caps;
  // Those inside a range, wanted where they work.
  std::vector<int> optional_caps;
  // They were given as the names of GPUs.
  bool caps_are_cards = false;
  // With implied features. Present and empty for "none".
  std::optional<std::vector<std::string>> isa;
  // Those of "native", wanted where the compiler and the target machines have them.
  std::vector<std::string> optional_isa;
  std::string python;
  std::string bazel;
  std::string compiler;
  std::string compiler_version;
  std::string glibc;
  std::string toolchain;
  // Sorted.
  std::vector<std::string> configs;
  std::map<std::string, bool> features;
  std::vector<std::string> bazel_flags;
  std::vector<std::string> pip;
  SourceRequest source;
  std::vector<std::string> toolchain_patches;
  Targets targets;
};

// INVALID_ARGUMENT names the first field that cannot be read or could mean two things, and how to write it.
// FAILED_PRECONDITION: it names a CPU that is not x86-64.
absl::StatusOr<ParsedRequest> ParseRequest(const v1::Request& request, const Catalog& catalog);

}  // namespace wheelfarm
