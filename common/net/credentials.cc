#include "common/net/credentials.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

std::string CheckDigits(const std::string& bytes) { return Sha256Hex(bytes).substr(0, 8); }

}  // namespace

absl::StatusOr<std::string> CleanToken(absl::string_view text, absl::string_view origin) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty() || text.size() > 256 || !std::all_of(text.begin(), text.end(), absl::ascii_isgraph)) {
    return absl::UnauthenticatedError(absl::StrCat(
        origin, " does not hold a token; it should be the one line of a .token file that the coordinator wrote"));
  }
  return std::string(text);
}

std::string RedactTokens(std::string text) {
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

std::string FormatInvitation(const worker::Invitation& invitation) {
  const std::string bytes = invitation.SerializeAsString();
  return "wfjoin_" + absl::WebSafeBase64Escape(bytes) + "." + CheckDigits(bytes);
}

absl::StatusOr<worker::Invitation> ParseInvitation(const std::string& text) {
  std::string joined = DecodeTextFile(text);
  RE2::GlobalReplace(&joined, R"(\s)", "");
  std::string encoded;
  std::string digits;
  std::string bytes;
  worker::Invitation invitation;
  if (RE2::PartialMatch(joined, R"(wfjoin_([\w-]+)\.([0-9a-f]{8}))", &encoded, &digits) &&
      absl::WebSafeBase64Unescape(encoded, &bytes) && CheckDigits(bytes) == digits &&
      invitation.ParseFromString(bytes)) {
    return invitation;
  }
  return absl::InvalidArgumentError(
      "the invitation is missing, cut short or mistyped; copy the whole line of the file join-command, in the "
      "coordinator's state");
}

}  // namespace wheelfarm
