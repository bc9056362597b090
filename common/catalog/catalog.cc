#include "common/catalog/catalog.h"

#include <absl/algorithm/container.h>

#include <set>

namespace wheelfarm {

const Release* Project::FindRelease(absl::string_view version) const {
  const std::string series = VersionPrefix(version, 2);
  const auto found = absl::c_find_if(releases, [&](const Release& r) { return VersionPrefix(r.latest, 2) == series; });
  return found == releases.end() ? nullptr : &*found;
}

bool ReleaseScope::AppliesTo(const Project& candidate, absl::string_view version) const {
  return (project.empty() || project == candidate.name || project == candidate.family) && tf.Contains(version);
}

const Project* Catalog::FindProject(absl::string_view name) const {
  const auto found = absl::c_find_if(projects, [&](const Project& project) { return project.name == name; });
  return found == projects.end() ? nullptr : &*found;
}

const Project* Catalog::ProjectOfPackage(absl::string_view package) const {
  const auto found = absl::c_find_if(projects, [&](const Project& project) {
    return project.package == package || absl::c_linear_search(project.other_packages, package);
  });
  return found == projects.end() ? nullptr : &*found;
}

const RootDefinition* Catalog::FindRoot(absl::string_view name) const {
  const auto found = absl::c_find_if(roots, [&](const RootDefinition& root) { return root.name == name; });
  return found == roots.end() ? nullptr : &*found;
}

std::vector<std::string> Catalog::WithImpliedFeatures(std::vector<std::string> features) const {
  std::set<std::string> all;
  while (!features.empty()) {
    const auto found = cpu_features.find(features.back());
    const bool is_new = all.insert(features.back()).second;
    features.pop_back();
    if (is_new && found != cpu_features.end()) absl::c_copy(found->second.implies, std::back_inserter(features));
  }
  return {all.begin(), all.end()};
}

bool Catalog::HasGpuWith(int capability) const {
  return absl::c_any_of(gpus, [&](const GpuKind& kind) { return kind.capability == capability; });
}

}  // namespace wheelfarm
