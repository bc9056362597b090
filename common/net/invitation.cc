#include "common/net/invitation.h"

#include <absl/strings/escaping.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

std::string CheckDigits(const std::string& bytes) { return Sha256Hex(bytes).substr(0, 8); }

}  // namespace

std::string InvitationText(const worker::Invitation& invitation) {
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
