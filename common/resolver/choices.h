// A request with every blank filled in, on its way to being a spec.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "common/request/request.h"

namespace wheelfarm {

struct Choices;
struct FarmInventory;

// A part of the toolchain that cannot be had.
struct UnavailablePart {
  // "glibc", the compiler's name, "python", "cuda" or "cudnn".
  std::string part;
  std::string message;
};

// One release, with the catalog's rules for it.
struct ReleaseRules {
  ReleaseRules(const Catalog& catalog, const Project& project, const Release& release, std::string version,
               const FarmInventory* inventory = nullptr);

  // "tensorflow 2.8.4".
  std::string Name() const { return project.package + " " + version; }

  // It is newer than the catalog, and `release` is the nearest series.
  bool IsUntried() const { return !VersionAtLeast(release.latest, version); }

  std::string Explain(const Conflict& conflict, const Choices& choices) const;

  const Catalog& catalog;
  const Project& project;
  const Release& release;
  const std::string version;
  // Null where nothing is known of the farm.
  const FarmInventory* const inventory;
  std::vector<const Conflict*> conflicts;
  std::vector<const Conflict*> notes;
  std::map<std::string, const Feature*> features;
  // What FindUnavailableParts has answered, since a search asks about the same parts again and again.
  mutable std::map<std::string, std::vector<UnavailablePart>> unavailable_parts;
};

// The release whose recipe builds `version`, or null. One that is newer than the catalog gets the nearest series.
const Release* ReleaseFor(const Project& project, const ParsedRequest& request, const std::string& version);

struct Choices {
  void SetIsa(std::vector<std::string> features, const Catalog& catalog);
  bool IsOn(const std::string& feature) const;
  bool Meets(const Condition& condition) const;

  // Empty for a CPU build.
  std::string cuda;
  std::vector<Capability> caps;
  // SetIsa sets both: all the features, sorted, and those of them that some compilers lack.
  std::vector<std::string> isa;
  std::vector<const std::pair<const std::string, CpuFeature>*> demanding_isa;
  std::string python;
  std::string bazel;
  std::string nccl;
  std::string compiler;
  // Where the request leaves these two open, they stand for any version that works as well, and the spec is as open.
  std::string compiler_version;
  std::string cudnn;
  // Those that this build has.
  std::map<std::string, bool> features;
};

}  // namespace wheelfarm
