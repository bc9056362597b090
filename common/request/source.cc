#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/request/fields.h"
#include "common/spec/identity.h"
#include "common/spec/requirement.h"

namespace wheelfarm {
namespace {

absl::Status ParseRepository(const std::string& input, const Catalog& catalog, ParsedRequest& parsed) {
  static const RE2 kUrl(R"((?i)(https?://[\w.:-]+)(/[\w./~%+-]*?)/*)");
  static const RE2 kSsh(R"((?:ssh://)?[\w.-]+@([\w.-]+)[:/]([\w./~-]+))");
  std::string host;
  std::string path;
  if (RE2::FullMatch(input, kUrl, &host, &path)) {
    parsed.source.url = absl::AsciiStrToLower(host) + path;
  } else if (RE2::FullMatch(input, kSsh, &host, &path)) {
    return MalformedFlagError("source", input,
                              absl::StrCat("https://", host, "/", path, ", since workers have no ssh key"));
  } else if (absl::StrContains(input, "://") && absl::StrContains(input, '@')) {
    return absl::InvalidArgumentError(
        "--source has a user name or password, which builds could read; clone it and give the directory");
  } else if (catalog.FindProject(input) != nullptr) {
    parsed.project = input;
  } else if (!input.empty()) {
    std::vector<std::string> names;
    for (const Project& project : catalog.projects) names.push_back(project.name);
    return MalformedFlagError(
        "source", input, "an http or https URL, a directory that exists, or the catalog's " + JoinWithAnd(names, "or"));
  }
  const Project* project = catalog.FindProject(parsed.project);
  if (project != nullptr && absl::StripSuffix(project->git, ".git") == absl::StripSuffix(parsed.source.url, ".git")) {
    parsed.source.url.clear();
  }
  return absl::OkStatus();
}

absl::Status ParseRef(const std::string& input, ParsedRequest& parsed) {
  static const RE2 kRef(R"(\w[\w./+-]{0,200})");
  static const RE2 kNamesRelease(R"([vr](\d{1,2}\.\d{1,2}(?:\.\d{1,2})?)(\D.*)?)");
  if (input.empty()) return absl::OkStatus();
  if (!RE2::FullMatch(input, kRef) || absl::StrContains(input, ".."))
    return MalformedFlagError("ref", input, "a branch, a tag or a commit");
  parsed.source.ref = IsCommitId(LowerAndTrim(input)) ? LowerAndTrim(input) : input;
  std::string version;
  if (!RE2::FullMatch(input, kNamesRelease, &version)) return absl::OkStatus();
  if (parsed.tf.empty() || VersionMatches(version, parsed.tf)) parsed.tf = version;
  if (!VersionMatches(parsed.tf, version)) {
    return AmbiguousFlagError("ref", input,
                              absl::StrCat("it names another release than --tf ", parsed.tf, "; leave --tf out"));
  }
  if (parsed.source.url.empty() && input == "v" + version && absl::c_count(version, '.') == 2)
    parsed.source.ref.clear();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> DigestsOf(const google::protobuf::RepeatedPtrField<v1::Patch>& patches) {
  std::vector<std::string> digests;
  for (const v1::Patch& patch : patches) {
    if (!IsSha256Hex(patch.sha256())) return absl::InvalidArgumentError("a patch needs the sha256 that Upload returns");
    if (absl::c_linear_search(digests, patch.sha256())) {
      return absl::InvalidArgumentError(
          absl::StrCat("the patch ", Quoted(patch.name()), " is given twice; leave one out"));
    }
    digests.push_back(patch.sha256());
  }
  return digests;
}

absl::Status ParsePip(const v1::Request& input, ParsedRequest& parsed) {
  for (const std::string& text : input.pip()) {
    const std::optional<std::string> requirement = CanonicalRequirement(text);
    if (!requirement) {
      return MalformedFlagError(
          "pip", absl::StrContains(text, "://") ? "URL" : text,
          "a requirement such as 'numpy<2', an http or git+https URL with no password, or a requirements "
          "file that exists");
    }
    parsed.pip.push_back(*requirement);
  }
  absl::c_sort(parsed.pip);
  parsed.pip.erase(std::unique(parsed.pip.begin(), parsed.pip.end()), parsed.pip.end());
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseSource(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed) {
  parsed.project = input.sample() ? kSampleProject : kDefaultProject;
  if (input.tree_sha256().empty()) {
    RETURN_IF_ERROR(ParseRepository(std::string(absl::StripAsciiWhitespace(input.source())), catalog, parsed));
  } else if (!IsSha256Hex(input.tree_sha256()) || !input.ref().empty()) {
    return absl::InvalidArgumentError("tree_sha256 must be the digest that Upload returns, and goes with no ref");
  }
  RETURN_IF_ERROR(ParseRef(std::string(absl::StripAsciiWhitespace(input.ref())), parsed));
  static const RE2 kCandidateTag(R"(v[\d.]+-(?:rc|alpha|beta)\d)");
  parsed.source.is_release_candidate = parsed.source.url.empty() && RE2::FullMatch(parsed.source.ref, kCandidateTag);
  parsed.source.tree_sha256 = input.tree_sha256();
  ASSIGN_OR_RETURN(parsed.source.patches, DigestsOf(input.patch()));
  ASSIGN_OR_RETURN(parsed.toolchain_patches, DigestsOf(input.toolchain_patch()));
  return ParsePip(input, parsed);
}

}  // namespace wheelfarm
