// Parses a request as a person wrote it into a canonical form.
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

// What the machines given with --for have in common. A machine's name is empty if there is no such machine.
struct TargetMachines {
  // A machine that is not Linux on x86-64, and its platform.
  std::string foreign_name;
  std::string foreign_platform;
  std::string name_without_gpu;
  std::string oldest_driver_name;
  std::string oldest_driver;
  std::string oldest_glibc;
  // The capabilities of their GPUs, in ascending order.
  std::vector<int> caps;
  // Their Python versions, in ascending order and without duplicates.
  std::vector<std::string> pythons;
  // Maps each CPU feature that some machine lacks to the name of one such machine.
  std::map<std::string, std::string> name_by_lacking_feature;
  // The CPU features that all the machines have.
  std::vector<std::string> isa;
};

// How the requested source differs from the catalog's release.
struct SourceRequest {
  std::string url;
  std::string ref;
  std::string tree_sha256;
  std::vector<std::string> patches;

  // The ref is the project's own tag for a release candidate, which has the same limits as its release.
  bool is_release_candidate = false;

  bool MayLiftLimits() const { return is_release_candidate ? !patches.empty() : IsCustom(); }
  bool IsCustom() const { return !url.empty() || !ref.empty() || !tree_sha256.empty() || !patches.empty(); }
};

// A canonical request that is still incomplete. An empty or absent field was not given, and a version may be a prefix.
struct ParsedRequest {
  // Returns `isa` together with every feature of "native", whether or not the compiler supports it.
  std::vector<std::string> AllIsa(const Catalog& catalog) const;

  // Returns the last release of each of the project's series that lies in `tf_range`, the newest first. Without a
  // range, every series counts.
  std::vector<std::string> ReleasesInRange(const Catalog& catalog) const;

  // The name of a project in the catalog.
  std::string project;
  std::string tf;
  // The request leaves the release open within this range, and `tf` is empty. For "latest", it has no bounds.
  std::optional<VersionRange> tf_range;
  // Some part of the request applies only to a CUDA build.
  bool wants_gpu = false;
  // "none" makes this present and empty.
  std::optional<std::string> cuda;
  std::string cudnn;
  std::string nccl;
  // The capabilities, in ascending order and without duplicates.
  std::vector<Capability> caps;
  // The capabilities that lie inside a requested range. They are built only if they work.
  std::vector<int> optional_caps;
  // The capabilities were given as names of GPUs.
  bool caps_are_cards = false;
  // The CPU features, including implied ones. "none" makes this present and empty.
  std::optional<std::vector<std::string>> isa;
  // The features of "native". They are used only if the compiler and the target machines have them.
  std::vector<std::string> optional_isa;
  std::string python;
  std::string bazel;
  std::string compiler;
  std::string compiler_version;
  std::string glibc;
  std::string toolchain;
  // The named Bazel configs, sorted.
  std::vector<std::string> configs;
  std::map<std::string, bool> features;
  std::vector<std::string> bazel_flags;
  std::vector<std::string> pip;
  SourceRequest source;
  std::vector<std::string> toolchain_patches;
  TargetMachines targets;
};

// Returns INVALID_ARGUMENT for the first field that is malformed or ambiguous, with advice on how to write it. Returns
// FAILED_PRECONDITION if the request names a CPU that is not x86-64.
absl::StatusOr<ParsedRequest> ParseRequest(const v1::Request& request, const Catalog& catalog);

}  // namespace wheelfarm
