#include "common/resolver/choices.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <array>

namespace wheelfarm {
namespace {

// This covers some years of releases. A number that is further ahead is more likely a typo, as 2.80 is for 2.8.0.
constexpr int kMaxReleasesAhead = 7;
// Older series get no more patch releases.
constexpr std::ptrdiff_t kMaintainedSeries = 2;

std::array<int, 3> Numbers(const std::string& version) {
  std::array<int, 3> numbers{};
  static const RE2 kParts(R"((\d{1,4})\.(\d{1,4})\.(\d{1,4}))");
  RE2::FullMatch(version, kParts, numbers.data(), &numbers[1], &numbers[2]);
  return numbers;
}

// Returns whether a release that the catalog lacks may have come out since the catalog was written.
bool MayHaveComeOut(const Project& project, const std::string& version) {
  const auto [major, minor, patch] = Numbers(version);
  if (const Release* series = project.FindRelease(version)) {
    return &project.releases.back() - series < kMaintainedSeries &&
           patch <= Numbers(series->latest)[2] + kMaxReleasesAhead;
  }
  const std::array<int, 3> newest = Numbers(project.releases.back().latest);
  const int ahead = major == newest[0] ? minor - newest[1] : minor + 1;
  return (major == newest[0] || major == newest[0] + 1) && ahead > 0 && ahead <= kMaxReleasesAhead &&
         patch <= kMaxReleasesAhead;
}

}  // namespace

ReleaseRules::ReleaseRules(const Catalog& catalog, const Project& project, const Release& release, std::string version,
                           const FarmInventory* inventory)
    : catalog(catalog), project(project), release(release), version(std::move(version)), inventory(inventory) {
  for (const Conflict& conflict : catalog.conflicts) {
    if (conflict.scope.AppliesTo(project, this->version))
      (conflict.verdict == "note" ? notes : conflicts).push_back(&conflict);
  }
  for (const FeatureSwitch& feature : catalog.features) {
    if (feature.scope.AppliesTo(project, this->version)) features[feature.name] = &feature;
  }
}

const Release* ReleaseFor(const Project& project, const ParsedRequest& request, const std::string& version) {
  const Release* release = project.FindRelease(version);
  const SourceRequest& source = request.source;
  if (source.url.empty() && source.ref.empty() && source.tree_sha256.empty()) {
    if (release != nullptr && VersionAtLeast(release->latest, version)) return release;
    if (project.git.empty() || !MayHaveComeOut(project, version)) return nullptr;
  }
  const Release& newest = project.releases.back();
  return release == nullptr && VersionAtLeast(version, newest.latest) ? &newest : release;
}

std::string ReleaseRules::FormatConflict(const Conflict& conflict, const Choices& choices) const {
  return absl::StrReplaceAll(conflict.why, {{"{release}", Name()},
                                            {"{cuda}", choices.cuda},
                                            {"{cudnn}", choices.cudnn},
                                            {"{python}", choices.python},
                                            {"{compiler}", choices.compiler + " " + choices.compiler_version}});
}

void Choices::SetIsa(std::vector<std::string> features, const Catalog& catalog) {
  isa = std::move(features);
  compiler_limited_isa.clear();
  for (const auto& feature : catalog.cpu_features) {
    const bool is_limited = !feature.second.gcc.empty() || !feature.second.clang.empty();
    if (is_limited && absl::c_binary_search(isa, feature.first)) compiler_limited_isa.push_back(&feature);
  }
}

bool Choices::IsOn(const std::string& feature) const {
  const auto found = features.find(feature);
  return found != features.end() && found->second;
}

bool Choices::Meets(const BuildCondition& condition) const {
  const auto within = [](const VersionRange& range, const std::string& version) {
    return !range.has_bounds() || range.Contains(version);
  };
  const auto is_among_caps = [&](const Capability& capability) { return condition.caps.Contains(capability.Dotted()); };
  return (!condition.gpu || !cuda.empty()) && (condition.compiler.empty() || condition.compiler == compiler) &&
         within(condition.cuda, cuda) && within(condition.cudnn, cudnn) && within(condition.python, python) &&
         within(condition.compiler_version, compiler_version) &&
         (condition.feature_on.empty() || IsOn(condition.feature_on)) &&
         (condition.feature_off.empty() || !IsOn(condition.feature_off)) &&
         (!condition.builds_nccl || (nccl.empty() && IsOn("nccl"))) &&
         (condition.with_isa.empty() || absl::c_binary_search(isa, condition.with_isa)) &&
         (condition.without_isa.empty() || !absl::c_binary_search(isa, condition.without_isa)) &&
         (!condition.caps.has_bounds() || absl::c_any_of(caps, is_among_caps));
}

}  // namespace wheelfarm
