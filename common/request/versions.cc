#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/request/fields.h"

namespace wheelfarm {
namespace {

// Parses the version of one tool, in the ways that people write it.
class VersionSyntax {
 public:
  // `names` may come before the numbers and `suffixes` after them; both are patterns.
  VersionSyntax(const char* flag, const char* names, const char* suffixes, int max_parts, const char* advice)
      : flag_(flag),
        max_parts_(max_parts),
        advice_(advice),
        pattern_(absl::StrCat("(?:(?:", names, R"()[ _:=@-]*)?v?((?:0|[1-9]\d{0,4})(?:\.(?:0|[1-9]\d{0,3})){0,3}))",
                              R"((?:\.[x*])?(?:[ _-]?(?:)", suffixes, "))?")) {}

  // Returns an empty string for empty input.
  absl::StatusOr<std::string> Read(absl::string_view input) const {
    static const RE2 kDecimalComma(R"(^(\D*\d+),(\d+)$)");
    static const RE2 kPackageName(R"(^([a-z]+-\d+)-(\d+)$)");  // "cuda-11-8". A bare "8-9" may be a range.
    static const RE2 kSeveral(R"(\d\.\d+\s*[,;/ ]\s*\D{0,6}\d+\.\d)");
    std::string text = LowerAndTrim(input);
    if (text.empty()) return text;
    for (const RE2* other_point : {&kDecimalComma, &kPackageName}) RE2::Replace(&text, *other_point, R"(\1.\2)");
    if (std::string version; RE2::FullMatch(text, pattern_, &version)) return VersionPrefix(version, max_parts_);
    if (RE2::PartialMatch(text, kSeveral)) return Refuse(input, "one version; 'submit -f' takes a matrix of several");
    return Refuse(input, advice_);
  }

 private:
  absl::Status Refuse(absl::string_view input, const char* advice) const {
    return MalformedFlagError(flag_, input, advice);
  }

  const char* flag_;
  int max_parts_;
  const char* advice_;
  RE2 pattern_;
};

bool HasOnePart(const std::string& version) { return !version.empty() && !absl::StrContains(version, '.'); }

bool MeansNone(absl::string_view input) {
  static const RE2 kNone("none|no|off|false|cpu(?:[ -]only)?|no[ -]?(?:cuda|gpu|nccl)");
  return RE2::FullMatch(LowerAndTrim(input), kNone);
}

// Returns nothing unless the text is "latest", has bounds as pip writes them, or is like "2.15-2.18" or "2.15+".
std::optional<VersionRange> ParseReleaseRange(std::string text) {
  static const RE2 kFromTo(R"(^(\d+\.\d+)\s*(?:-|\.\.|to)\s*(\d+\.\d+)$)");
  static const RE2 kFrom(R"(^(\d+\.\d+)\+$)");
  static const RE2 kSpaceBetweenBounds(R"((\d)\s+([<>]))");
  if (text == "latest" || text == "newest") return VersionRange();
  RE2::Replace(&text, kFromTo, R"(>=\1,<=\2)");
  RE2::Replace(&text, kFrom, R"(>=\1)");
  RE2::Replace(&text, kSpaceBetweenBounds, R"(\1,\2)");
  return text.starts_with('<') || text.starts_with('>') ? VersionRange::Parse(text) : std::nullopt;
}

absl::Status ParseTf(absl::string_view input, ParsedRequest& parsed) {
  static const VersionSyntax kTf("tf", "tensorflow(?:[-_][gc]pu)?|tf|r", R"((?:rc|a|alpha|b|beta)\d)", 3,
                                 "a version such as 2.15 or 2.8.1, latest, or a range such as 2.15-2.18");
  static const RE2 kCandidate(R"((rc|a|b)(?:lpha|eta)?(\d)$)");
  static const RE2 kBranch("master|main|nightly|head");
  if (RE2::FullMatch(LowerAndTrim(input), kBranch))
    return MalformedFlagError("tf", input, "the nearest release there, and the branch in --ref");
  parsed.tf_range = ParseReleaseRange(LowerAndTrim(input));
  if (parsed.tf_range) return absl::OkStatus();
  ASSIGN_OR_RETURN(parsed.tf, kTf.Read(input));
  if (HasOnePart(parsed.tf)) return AmbiguousFlagError("tf", input, "write the series, such as 2.15 or 1.15");
  if (std::string stage, number; RE2::PartialMatch(LowerAndTrim(input), kCandidate, &stage, &number)) {
    parsed.tf = VersionPrefix(parsed.tf + ".0", 3);
    parsed.source.ref = absl::StrCat("v", parsed.tf, "-",
                                     stage == "rc"  ? "rc"
                                     : stage == "a" ? "alpha"
                                                    : "beta",
                                     number);
  }
  return absl::OkStatus();
}

absl::Status ParseCuda(absl::string_view input, ParsedRequest& parsed) {
  static const VersionSyntax kCuda("cuda", "cuda[ -]?toolkit|cuda|cu|release", R"(rc|update ?\d|u\d)", 2,
                                   "a version such as 11.2, or none");
  constexpr int kMinUndottedVersion = 50;  // "11" is a major version; "92" and "118" are 9.2 and 11.8.
  if (MeansNone(input)) {
    parsed.cuda = "";
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(std::string version, kCuda.Read(input));
  if (int number = 0; absl::SimpleAtoi(version, &number) && number >= kMinUndottedVersion) {
    version.insert(version.size() - 1, ".");
  }
  if (!version.empty()) parsed.cuda = version;
  return absl::OkStatus();
}

absl::Status ParsePython(absl::string_view input, ParsedRequest& parsed) {
  static const VersionSyntax kPython("python", "c?python|py|cp", R"(mu?|(?:m?u?-cp\d+m?u?))", 2,
                                     "a version such as 3.10");
  ASSIGN_OR_RETURN(parsed.python, kPython.Read(input));
  if (parsed.python == "2") parsed.python = "2.7";
  if (!HasOnePart(parsed.python)) return absl::OkStatus();
  if (parsed.python.size() == 1)
    return AmbiguousFlagError("python", input, "a wheel is for one minor version, such as 3.10");
  parsed.python.insert(1, ".");
  return absl::OkStatus();
}

absl::Status ParseNccl(absl::string_view input, ParsedRequest& parsed) {
  static const VersionSyntax kNccl("nccl", "nccl", "", 3, "a version such as 2.2.12, or none");
  if (MeansNone(input)) {
    parsed.features["nccl"] = false;
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(parsed.nccl, kNccl.Read(input));
  if (VersionMatches(parsed.nccl, "1")) parsed.nccl.clear();  // That is how configure is told to download its own.
  return absl::OkStatus();
}

absl::Status ParseCompiler(absl::string_view input, ParsedRequest& parsed) {
  static const RE2 kCompiler(R"((gcc|g\+\+|gnu|clang(?:\+\+)?|llvm)(?:[ _:=@-]*v?([1-9]\d?(?:[.,]\d{1,2}){0,2}))?)");
  static const RE2 kVersion(R"(v?\d+(\.\d+)*)");
  static const RE2 kBanner(
      R"(^(?:ubuntu|debian) |\([^)]*\)|\bversion\b| \d{8}\b)");  // These are parts of `--version` output.
  std::string text = LowerAndTrim(input);
  RE2::GlobalReplace(&text, kBanner, "");
  text = LowerAndTrim(text);
  if (LowerAndTrim(input).empty()) return absl::OkStatus();
  if (RE2::FullMatch(text, kVersion))
    return AmbiguousFlagError("compiler", input, absl::StrCat("write gcc-", text, " or clang-", text));
  std::string name;
  std::string version;
  if (!RE2::FullMatch(text, kCompiler, &name, &version)) {
    return MalformedFlagError("compiler", input, "gcc or clang, with a version if it matters, such as gcc-9");
  }
  parsed.compiler = name.front() == 'g' ? "gcc" : "clang";
  // The third part tells only one packager's build from another's.
  parsed.compiler_version = VersionPrefix(absl::StrReplaceAll(version, {{",", "."}}), 2);
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseVersions(const v1::Request& input, ParsedRequest& parsed) {
  static const VersionSyntax kCudnn("cudnn", "(?:lib)?cudnn", "", 3, "a version such as 8.1, or just 8");
  static const VersionSyntax kBazel("bazel", "bazel", "", 3, "a version such as 4.2.1, or just 4");
  static const VersionSyntax kGlibc("glibc", "g?libc", "", 2, "a version such as 2.31");
  RETURN_IF_ERROR(ParseTf(input.tf(), parsed));
  RETURN_IF_ERROR(ParseCuda(input.cuda(), parsed));
  ASSIGN_OR_RETURN(parsed.cudnn, kCudnn.Read(input.cudnn()));
  RETURN_IF_ERROR(ParseNccl(input.nccl(), parsed));
  RETURN_IF_ERROR(ParsePython(input.python(), parsed));
  ASSIGN_OR_RETURN(parsed.bazel, kBazel.Read(input.bazel()));
  ASSIGN_OR_RETURN(parsed.glibc, kGlibc.Read(input.glibc()));
  if (HasOnePart(parsed.glibc)) return AmbiguousFlagError("glibc", input.glibc(), "write both parts, such as 2.31");
  return ParseCompiler(input.compiler(), parsed);
}

}  // namespace wheelfarm
