#include "common/spec/request.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <map>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/version.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMostRequestBytes = 4096;

std::string Folded(absl::string_view text) { return absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)); }

std::vector<std::string> Words(absl::string_view text) {
  return absl::StrSplit(Folded(text), absl::ByAnyChar(",; \t\r\n"), absl::SkipEmpty());
}

absl::Status Unreadable(absl::string_view field, absl::string_view typed, absl::string_view advice) {
  return absl::InvalidArgumentError(absl::StrCat("cannot read --", field, " ", Quoted(typed), "; write ", advice));
}

// A version of `least_parts` to three parts, after an optional word that matches `prefix`.
absl::StatusOr<std::string> ParseVersion(absl::string_view field, absl::string_view typed, absl::string_view prefix,
                                         int least_parts, absl::string_view advice) {
  std::string version;
  const std::string text = Folded(typed);
  if (text.empty()) return version;
  constexpr absl::string_view kNumber = R"((?:0|[1-9]\d{0,3}))";
  const RE2 pattern(
      absl::StrCat("(?:(?:", prefix, ")[ _-]?)?v?(", kNumber, R"((?:\.)", kNumber, "){", least_parts - 1, ",2})"));
  if (!RE2::FullMatch(text, pattern, &version)) return Unreadable(field, typed, advice);
  return version;
}

absl::StatusOr<std::optional<std::string>> ParseCuda(absl::string_view typed) {
  if (Folded(typed).empty()) return std::nullopt;
  if (Folded(typed) == "none") return std::string();
  ASSIGN_OR_RETURN(const std::string version,
                   ParseVersion("cuda", typed, "cuda", 2, "a version such as 11.2, or none"));
  return VersionPrefix(version, 2);
}

absl::StatusOr<std::vector<Capability>> ParseCaps(absl::string_view typed) {
  std::map<int, bool> ptx_by_number;
  for (const std::string& word : Words(typed)) {
    const std::optional<Capability> capability = Capability::Parse(word);
    if (!capability) return Unreadable("caps", typed, "compute capabilities such as 7.5,8.6");
    ptx_by_number[capability->number] |= capability->ptx;
  }
  std::vector<Capability> caps;
  caps.reserve(ptx_by_number.size());
  for (const auto& [number, ptx] : ptx_by_number) caps.push_back({number, ptx});
  return caps;
}

absl::StatusOr<std::optional<std::vector<std::string>>> ParseIsa(absl::string_view typed, const Catalog& catalog) {
  const std::vector<std::string> words = Words(typed);
  if (words.empty()) return std::nullopt;
  std::vector<std::string> features;
  if (words.size() == 1 && words[0] == "none") return features;
  const auto bare = [](absl::string_view name) { return absl::StrReplaceAll(name, {{".", ""}, {"_", ""}, {"-", ""}}); };
  for (const std::string& word : words) {
    const std::string wanted = bare(absl::StripPrefix(word, "-m"));
    const auto found = absl::c_find_if(catalog.cpu_features, [&](const auto& feature) {
      return bare(feature.first) == wanted || bare(feature.second.cpuinfo) == wanted;
    });
    if (found == catalog.cpu_features.end()) {
      const auto name = [](std::string* out, const auto& feature) { *out += feature.first; };
      return Unreadable("isa", word, "none, or some of " + absl::StrJoin(catalog.cpu_features, ", ", name));
    }
    features.push_back(found->first);
  }
  return catalog.WithImpliedFeatures(std::move(features));
}

absl::Status ParseCompiler(absl::string_view typed, ParsedRequest& parsed) {
  static const RE2 kCompiler(R"((gcc|clang)(?:[ _-]?([1-9]\d?(?:\.\d{1,2}){0,2}))?)");
  const std::string text = Folded(typed);
  if (text.empty() || RE2::FullMatch(text, kCompiler, &parsed.compiler, &parsed.compiler_version)) {
    return absl::OkStatus();
  }
  return Unreadable("compiler", typed, "gcc or clang, with a version if it matters, such as gcc-9");
}

}  // namespace

absl::StatusOr<ParsedRequest> ParseRequest(const v1::Request& request, const Catalog& catalog) {
  if (request.ByteSizeLong() > kMostRequestBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the request is over ", kMostRequestBytes, " bytes; shorten it"));
  }
  ParsedRequest parsed;
  parsed.sample = request.sample();
  ASSIGN_OR_RETURN(parsed.tf,
                   ParseVersion("tf", request.tf(), "tensorflow|tf|r", 2, "a version such as 2.15 or 2.8.1"));
  ASSIGN_OR_RETURN(parsed.cuda, ParseCuda(request.cuda()));
  ASSIGN_OR_RETURN(parsed.caps, ParseCaps(request.caps()));
  ASSIGN_OR_RETURN(parsed.isa, ParseIsa(request.isa(), catalog));
  ASSIGN_OR_RETURN(parsed.python, ParseVersion("python", request.python(), "python|py", 2, "a version such as 3.10"));
  parsed.python = VersionPrefix(parsed.python, 2);
  ASSIGN_OR_RETURN(parsed.bazel, ParseVersion("bazel", request.bazel(), "bazel", 1, "a version such as 4.2.1 or 4"));
  RETURN_IF_ERROR(ParseCompiler(request.compiler(), parsed));
  parsed.toolchain = std::string(absl::StripAsciiWhitespace(request.toolchain()));
  if (!parsed.toolchain.empty() && !IsPlainName(parsed.toolchain)) {
    return Unreadable("toolchain", parsed.toolchain, "a name that 'wheelfarm workers' lists");
  }
  return parsed;
}

}  // namespace wheelfarm
