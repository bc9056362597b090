#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "common/base/status.h"
#include "common/request/fields.h"

namespace wheelfarm {
namespace {

std::vector<std::string> Items(const std::string& text) {
  static const RE2 kSpacedEquals(R"(\s*[=:]\s*)");
  std::string tidy = text;
  RE2::GlobalReplace(&tidy, kSpacedEquals, "=");
  return absl::StrSplit(tidy, absl::ByAnyChar(",; \t"), absl::SkipEmpty());
}

// Returns the name of the feature that has this name or alias, or an empty string.
std::string FeatureNamed(absl::string_view word, const Catalog& catalog) {
  for (const FeatureSwitch& feature : catalog.features) {
    if (feature.name == word || absl::c_linear_search(feature.aliases, word)) return feature.name;
  }
  return "";
}

absl::Status AddFeature(const std::string& item, const Catalog& catalog, ParsedRequest& parsed) {
  static const RE2 kSwitch("([a-z0-9_]+)(?:=(?:(on|1|true|yes|y)|(off|0|false|no|n)))?");
  static const RE2 kNegated("no[_-]?([a-z0-9_]+)");
  std::string word;
  std::string on;
  std::string off;
  if (RE2::FullMatch(LowerAndTrim(item), kNegated, &word)) {
    off = "off";
  } else if (!RE2::FullMatch(LowerAndTrim(item), kSwitch, &word, &on, &off)) {
    return MalformedFlagError("feature", item, "NAME=on or NAME=off, such as xla=off");
  }
  const std::string name = FeatureNamed(word, catalog);
  if (name.empty()) {
    std::set<std::string> names;
    for (const FeatureSwitch& feature : catalog.features) names.insert(feature.name);
    return MalformedFlagError("feature", item, "NAME=on or NAME=off, with one of " + absl::StrJoin(names, ", "));
  }
  if (parsed.features.emplace(name, off.empty()).first->second == off.empty()) return absl::OkStatus();
  return AmbiguousFlagError("feature", name, "it is asked for both on and off; leave one out");
}

absl::Status AddConfig(const std::string& item, const Catalog& catalog, ParsedRequest& parsed) {
  static const RE2 kConfig(R"((?:--config=)?([A-Za-z0-9][\w.+-]{0,63}))");
  std::string name;
  if (!RE2::FullMatch(item, kConfig, &name))
    return MalformedFlagError("config", item, "a name from .bazelrc, such as mkl");
  if (const auto known = catalog.configs.find(LowerAndTrim(name)); known != catalog.configs.end()) {
    name = known->first;
    if (!known->second.feature.empty()) return AddFeature(known->second.feature, catalog, parsed);
    if (!known->second.advice.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("leave out --config ", name, ": ", known->second.advice));
    }
  }
  if (!absl::c_linear_search(parsed.configs, name)) parsed.configs.push_back(name);
  return absl::OkStatus();
}

absl::Status AddBazelFlag(const std::string& input, const Catalog& catalog, ParsedRequest& parsed) {
  static const RE2 kFlag(R"((--[\w@/:.+-]+)(?:[= ]\s*([^\x00-\x1f]*))?)");
  static const RE2 kReserved(R"(--(?:no)?(?:(?:experimental_)?remote_.*|disk_cache|jobs|build|symlink_prefix))");
  static const RE2 kCpuFlag(R"(^--\w*opt=.*-m(?:arch=|tune=native|cpu=|avx|fma|sse[34]|ssse3|f16c|bmi|amx))");
  static const RE2 kSeveral(R"(\s--\w)");
  std::string name;
  std::string value;
  const std::string text(absl::StripAsciiWhitespace(input));
  if (!RE2::FullMatch(text, kFlag, &name, &value)) {
    return MalformedFlagError("bazel-flag", input, "one flag in its long form, such as --bazel-flag=--copt=-O3");
  }
  if (RE2::PartialMatch(text, kSeveral))
    return AmbiguousFlagError("bazel-flag", input, "give each flag a --bazel-flag of its own");
  if (name == "--config") return AddConfig(value, catalog, parsed);
  const std::string flag = text == name ? name : absl::StrCat(name, "=", value);
  if (RE2::FullMatch(name, kReserved)) {
    return absl::InvalidArgumentError(
        absl::StrCat("leave out --bazel-flag ", Quoted(flag), ": the farm sets that itself"));
  }
  // The farm must know about CPU flags, to choose a worker that can run the build's output and to label the wheel.
  if (RE2::PartialMatch(flag, kCpuFlag)) {
    return absl::InvalidArgumentError(
        absl::StrCat("leave out --bazel-flag ", Quoted(flag), ": give CPU features with --isa"));
  }
  parsed.bazel_flags.push_back(flag);
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseSwitches(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed) {
  for (const std::string& text : input.feature()) {
    for (const std::string& item : Items(text)) RETURN_IF_ERROR(AddFeature(item, catalog, parsed));
  }
  for (const std::string& text : input.config()) {
    for (const std::string& item : Items(text)) RETURN_IF_ERROR(AddConfig(item, catalog, parsed));
  }
  for (const std::string& text : input.bazel_flag()) RETURN_IF_ERROR(AddBazelFlag(text, catalog, parsed));
  absl::c_sort(parsed.configs);
  if (!parsed.nccl.empty()) return AddFeature("nccl=on", catalog, parsed);
  return absl::OkStatus();
}

}  // namespace wheelfarm
