#include "cli/request/user_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/patch.h"
#include "common/spec/requirement.h"
#include "common/wheel/wheel_file.h"

namespace wheelfarm {
namespace {

absl::StatusOr<std::string> ReadUserText(const fs::path& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!bytes.ok()) return absl::InvalidArgumentError(bytes.status().message());
  return DecodeTextFile(*bytes);
}

}  // namespace

absl::StatusOr<std::string> ReadPatch(const fs::path& path) {
  ASSIGN_OR_RETURN(std::string text, ReadUserText(path));
  return CleanPatch(std::move(text), path.string());
}

absl::StatusOr<std::vector<std::string>> ReadRequirements(const fs::path& path) {
  static const RE2 kComment(R"((^|\s)#.*)", RE2::Latin1);
  ASSIGN_OR_RETURN(const std::string text, ReadUserText(path));
  std::vector<std::string> requirements;
  int line_number = 0;
  for (const absl::string_view raw_line :
       absl::StrSplit(absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}), '\n')) {
    ++line_number;
    std::string line(raw_line);
    RE2::Replace(&line, kComment, "");
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    const std::optional<std::string> requirement = CanonicalRequirement(line);
    if (!requirement) {
      return absl::InvalidArgumentError(absl::StrCat(
          path.string(), ", line ", line_number,
          ": write one requirement, such as numpy<2; options, paths and passwords cannot be sent to a build"));
    }
    requirements.push_back(*requirement);
  }
  return requirements;
}

absl::Status CheckWheelFile(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error)
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", path.string(), ": ", error.message(), "; name a .whl file"));
  if (size > kMaxWheelBytes)
    return absl::InvalidArgumentError(path.string() + " is over the limit of 4 GiB for a wheel");
  const absl::Status status = WheelFile::Open(path).status();
  return status.ok() ? status
                     : absl::InvalidArgumentError(
                           absl::StrCat(path.string(), " is ", status.message(), "; name a whole .whl file"));
}

SourceTreeInfo ReadSourceTreeInfo(const fs::path& directory) {
  static const RE2 kInStarlark(R"((?m)^TF_VERSION = "(\d+\.\d+\.\d+))", RE2::Latin1);
  static const RE2 kInHeader(
      R"(TF_MAJOR_VERSION (\d+)\s+#define TF_MINOR_VERSION (\d+)\s+#define TF_PATCH_VERSION (\d+))", RE2::Latin1);
  SourceTreeInfo info;
  RE2::PartialMatch(ReadUserText(directory / ".bazelversion").value_or(""), R"(^\s*(\d+\.\d+\.\d+))", &info.bazel);
  if (RE2::PartialMatch(ReadUserText(directory / "tensorflow/tf_version.bzl").value_or(""), kInStarlark, &info.version))
    return info;
  int major = 0;
  int minor = 0;
  int patch = 0;
  if (RE2::PartialMatch(ReadUserText(directory / "tensorflow/core/public/version.h").value_or(""), kInHeader, &major,
                        &minor, &patch)) {
    info.version = absl::StrCat(major, ".", minor, ".", patch);
  }
  return info;
}

}  // namespace wheelfarm
