#include "common/spec/label.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

// Longer lists are shortened, so that file names stay well under 255 bytes.
constexpr int kMaxCapsInLabel = 4;
constexpr std::size_t kMaxFeaturesInLabel = 6;

std::string MachineCodeName(absl::string_view capability) {
  return absl::StrCat("sm", capability.substr(capability.find('_') + 1));
}

void AddCudaParts(const v1::Spec& spec, std::vector<std::string>& parts) {
  if (!spec.cuda().empty()) parts.push_back("cu" + absl::StrReplaceAll(spec.cuda(), {{".", ""}}));
  if (spec.caps_size() > kMaxCapsInLabel) {
    parts.push_back(MachineCodeName(spec.caps(0)) + "to" + MachineCodeName(*spec.caps().rbegin()).substr(2));
    return;
  }
  for (const std::string& capability : spec.caps()) parts.push_back(MachineCodeName(capability));
}

std::string FeatureInLabel(const std::string& feature) { return absl::StrReplaceAll(feature, {{".", ""}, {"-", ""}}); }

void AddIsaParts(const v1::Spec& spec, const Catalog& catalog, std::vector<std::string>& parts) {
  std::vector<std::string> leading = LeadingFeatures(spec, catalog);
  // The vector extensions say the most about a wheel, so they come first.
  absl::c_stable_partition(leading,
                           [](const std::string& name) { return absl::StartsWith(name, "avx") || name == "fma"; });
  leading.resize(std::min(leading.size(), kMaxFeaturesInLabel));
  for (const std::string& feature : leading) parts.push_back(FeatureInLabel(feature));
}

}  // namespace

std::string VariantLabel(const v1::Spec& spec, const Catalog& catalog) {
  std::vector<std::string> parts;
  if (IsImport(spec) || spec.cuda().empty()) parts.emplace_back(IsImport(spec) ? "imported" : "cpu");
  AddCudaParts(spec, parts);
  AddIsaParts(spec, catalog, parts);
  // The letter keeps pip from reading the hash as a number and dropping its leading zeros.
  parts.push_back("h" + VariantId(spec).substr(0, 8));
  return absl::StrJoin(parts, ".");
}

std::string StripLabelSuffix(std::string label) {
  static const RE2 kSuffix(R"((\.r[0-9a-f]+)?(\.b\d+)?$)");
  RE2::Replace(&label, kSuffix, "");
  return label;
}

std::optional<std::vector<std::string>> FeaturesInLabel(const std::string& version, const Catalog& catalog) {
  static const RE2 kLabel(R"([^+]*\+((?:cpu|cu\d+|imported)(?:\.\w+)*)\.h[0-9a-f]{8,})");
  std::string label;
  if (!RE2::FullMatch(StripLabelSuffix(version), kLabel, &label)) return std::nullopt;
  const std::set<std::string> parts = absl::StrSplit(label, '.');
  std::vector<std::string> features;
  for (const auto& [name, feature] : catalog.cpu_features) {
    if (parts.contains(FeatureInLabel(name))) features.push_back(name);
  }
  return features;
}

std::vector<std::string> LeadingFeatures(const v1::Spec& spec, const Catalog& catalog) {
  std::vector<std::string> leading(spec.isa().begin(), spec.isa().end());
  for (const std::string& feature : spec.isa()) {
    const auto found = catalog.cpu_features.find(feature);
    if (found == catalog.cpu_features.end()) continue;
    for (const std::string& implied : found->second.implies) std::erase(leading, implied);
  }
  return leading;
}

}  // namespace wheelfarm
