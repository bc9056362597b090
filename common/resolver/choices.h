// The resolver's input, which is the catalog's rules for one release, and its working state, which is a set of choices.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "common/request/request.h"

namespace wheelfarm {

struct Choices;
struct FarmInventory;

// A part of the toolchain that the farm cannot obtain.
struct UnavailablePart {
  // This is "glibc", the compiler's name, "python", "cuda" or "cudnn".
  std::string part;
  std::string message;
};

// One release, with the catalog's rules for it. Everything passed to the constructor must outlive it. It is not
// thread-safe.
struct ReleaseRules {
  ReleaseRules(const Catalog& catalog, const Project& project, const Release& release, std::string version,
               const FarmInventory* inventory = nullptr);

  // Returns text such as "tensorflow 2.8.4".
  std::string Name() const { return project.package + " " + version; }

  // Returns whether `version` is newer than the catalog, in which case `release` is the nearest series.
  bool IsUntried() const { return !VersionAtLeast(release.latest, version); }

  std::string FormatConflict(const Conflict& conflict, const Choices& choices) const;

  const Catalog& catalog;
  const Project& project;
  const Release& release;
  const std::string version;
  // This is null if nothing is known about the farm.
  const FarmInventory* const inventory;
  std::vector<const Conflict*> conflicts;
  std::vector<const Conflict*> notes;
  std::map<std::string, const FeatureSwitch*> features;
  // Caches the results of FindUnavailableParts, since a search asks about the same parts many times.
  mutable std::map<std::string, std::vector<UnavailablePart>> unavailable_parts;
};

// Returns the release whose recipe builds `version`, or null. A version newer than the catalog gets the nearest series.
const Release* ReleaseFor(const Project& project, const ParsedRequest& request, const std::string& version);

// A request with every blank filled in. MakeSpec turns it into a spec.
struct Choices {
  void SetIsa(std::vector<std::string> features, const Catalog& catalog);
  bool IsOn(const std::string& feature) const;
  bool Meets(const BuildCondition& condition) const;

  // This is empty for a CPU build.
  std::string cuda;
  std::vector<Capability> caps;
  // SetIsa sets both of these: all the CPU features, sorted, and those of them that some compilers lack.
  std::vector<std::string> isa;
  std::vector<const std::pair<const std::string, CpuFeature>*> compiler_limited_isa;
  std::string python;
  std::string bazel;
  std::string nccl;
  std::string compiler;
  // If the request leaves these two open, each stands for any version that works equally well, and the spec leaves it
  // open too.
  std::string compiler_version;
  std::string cudnn;
  // Whether each feature switch that this build has is on.
  std::map<std::string, bool> features;
};

}  // namespace wheelfarm
