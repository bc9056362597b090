// Encodes an invitation as a single word, which survives a shell, a chat window and a batch script.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "wheelfarm/worker/invitation.pb.h"

namespace wheelfarm {

std::string InvitationText(const worker::Invitation& invitation);

// Finds and decodes an invitation, which may stand among other words or be broken across lines. The error never quotes
// the text.
absl::StatusOr<worker::Invitation> ParseInvitation(const std::string& text);

}  // namespace wheelfarm
