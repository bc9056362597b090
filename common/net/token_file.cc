#include "common/net/token_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/base/text.h"

namespace wheelfarm {

absl::StatusOr<std::string> CleanToken(absl::string_view text, absl::string_view origin) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty() || text.size() > 256 || !std::all_of(text.begin(), text.end(), absl::ascii_isgraph)) {
    return absl::UnauthenticatedError(absl::StrCat(
        origin, " does not hold a token; it should be the one line of a .token file that the coordinator wrote"));
  }
  return std::string(text);
}

std::string WithoutTokens(std::string text) {
  static const RE2 kToken("wf_[0-9a-f]{16,}");
  RE2::GlobalReplace(&text, kToken, "wf_...");
  return text;
}

absl::StatusOr<std::string> ReadTokenFile(const fs::path& path) {
  const absl::StatusOr<std::string> bytes = ReadFile(path, 4096);
  if (!bytes.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(bytes.status().message(), "; the coordinator writes the .token files in its state directory"));
  }
  return CleanToken(DecodeTextFile(*bytes), path.string());
}

}  // namespace wheelfarm
