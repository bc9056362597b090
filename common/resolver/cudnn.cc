#include "common/resolver/cudnn.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>

#include "common/resolver/constraints.h"

namespace wheelfarm {

Choices WithOldestCudnn(const ReleaseRules& rules, const ParsedRequest& request, Choices choices) {
  const auto toolkit = rules.catalog.toolkits.find(choices.cuda);
  if (choices.cudnn.empty() || absl::StrContains(request.cudnn, '.') || toolkit == rules.catalog.toolkits.end())
    return choices;
  const std::vector<Violation> before = CheckConstraints(rules, request, choices);
  if (Refuses(before)) return choices;

  const bool hermetic = !rules.release.hermetic_cudnn.empty() && request.toolchain_patches.empty();
  std::vector<std::string> versions = hermetic ? rules.release.hermetic_cudnn : toolkit->second.cudnns;
  for (std::string& version : versions) version = VersionPrefix(version, 2);
  for (const std::string& version : NearestFirst(versions, rules.release.cudnn)) {
    if (!VersionMatches(version, VersionPrefix(choices.cudnn, 1))) continue;
    Choices other = choices;
    other.cudnn = version;
    if (const auto after = CheckConstraints(rules, request, other); !Refuses(after) && after.size() <= before.size())
      return other;
  }
  return choices;
}

std::string CudnnForImport(const ReleaseRules& rules, Choices choices, const std::string& claimed) {
  const auto toolkit = rules.catalog.toolkits.find(choices.cuda);
  if (claimed.empty() || absl::StrContains(claimed, '.') || toolkit == rules.catalog.toolkits.end()) return claimed;
  std::string newest = claimed;
  for (const std::string& version : toolkit->second.cudnn_packages) {
    choices.cudnn = version;
    const auto rules_it_out = [&](const Conflict* conflict) {
      return conflict->flag == "cudnn" && !conflict->patchable && choices.Meets(conflict->condition);
    };
    if (VersionMatches(version, claimed) && absl::c_none_of(rules.conflicts, rules_it_out)) newest = version;
  }
  return newest;
}

}  // namespace wheelfarm
