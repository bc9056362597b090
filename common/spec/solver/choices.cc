#include "common/spec/solver/choices.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_replace.h>

namespace wheelfarm {

Basis::Basis(const Catalog& catalog, const Project& project, const Release& release, std::string version)
    : catalog(catalog), project(project), release(release), version(std::move(version)) {
  for (const Conflict& conflict : catalog.conflicts) {
    if (conflict.scope.Holds(project, this->version))
      (conflict.verdict == "note" ? notes : conflicts).push_back(&conflict);
  }
  for (const Feature& feature : catalog.features) {
    if (feature.scope.Holds(project, this->version)) features[feature.name] = &feature;
  }
}

const Release* ReleaseFor(const Project& project, const ParsedRequest& request, const std::string& version) {
  const Release* release = project.FindRelease(version);
  const SourceRequest& source = request.source;
  if (source.url.empty() && source.ref.empty() && source.tree_sha256.empty()) {
    return release != nullptr && VersionAtLeast(release->latest, version) ? release : nullptr;
  }
  const Release& newest = project.releases.back();
  return release == nullptr && VersionAtLeast(version, newest.latest) ? &newest : release;
}

std::string Basis::Explain(const Conflict& conflict, const Choices& choices) const {
  return absl::StrReplaceAll(conflict.why, {{"{release}", Name()},
                                            {"{cuda}", choices.cuda},
                                            {"{cudnn}", choices.cudnn},
                                            {"{python}", choices.python},
                                            {"{compiler}", choices.compiler + " " + choices.compiler_version}});
}

void Choices::SetIsa(std::vector<std::string> features, const Catalog& catalog) {
  isa = std::move(features);
  demanding_isa.clear();
  for (const auto& feature : catalog.cpu_features) {
    const bool demanding = !feature.second.gcc.empty() || !feature.second.clang.empty();
    if (demanding && absl::c_binary_search(isa, feature.first)) demanding_isa.push_back(&feature);
  }
}

bool Choices::IsOn(const std::string& feature) const {
  const auto found = features.find(feature);
  return found != features.end() && found->second;
}

bool Choices::Meets(const Condition& condition) const {
  const auto within = [](const VersionRange& range, const std::string& version) {
    return !range.limits() || range.Contains(version);
  };
  const auto is_among_caps = [&](const Capability& capability) { return condition.caps.Contains(capability.Dotted()); };
  return (!condition.gpu || !cuda.empty()) && (condition.compiler.empty() || condition.compiler == compiler) &&
         within(condition.cuda, cuda) && within(condition.cudnn, cudnn) && within(condition.python, python) &&
         within(condition.compiler_version, compiler_version) &&
         (condition.feature_on.empty() || IsOn(condition.feature_on)) &&
         (condition.feature_off.empty() || !IsOn(condition.feature_off)) &&
         (!condition.builds_nccl || (nccl.empty() && IsOn("nccl"))) &&
         (!condition.caps.limits() || absl::c_any_of(caps, is_among_caps));
}

}  // namespace wheelfarm
