// An invitation as one word, which survives a shell, a chat window and a batch script.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "wheelfarm/worker/invitation.pb.h"

namespace wheelfarm {

std::string InvitationText(const worker::Invitation& invitation);

// The word may stand among others, or be broken into lines. The error never shows the text.
absl::StatusOr<worker::Invitation> ParseInvitation(const std::string& text);

}  // namespace wheelfarm
